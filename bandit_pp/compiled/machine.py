"""Run a tape's terms from a table of instructions.

Generated code takes milliseconds a line to compile, so it cannot hold a model of hundreds of arms.
Here only the distinct operations are compiled, and any part of the tape can be run by itself.
"""

from collections.abc import Callable

from bandit_pp.compiled.compiler import kernel
from bandit_pp.compiled.structs import Ints, Matrix, Struct, Vector


class Machine(Struct):
    """An interpreter. An instruction is an opcode, a result register and argument registers."""

    registers: Vector
    run: Callable[[Ints], None]


@kernel
def execute(machine: Machine, code: Ints) -> None:
    """Run instructions from Python."""
    machine.run(code)


@kernel
def execute_rows(machine: Machine, code: Ints, values: Matrix, results: Ints, out: Matrix) -> None:
    """Run instructions with each row of values in the first registers, and keep ``results``."""
    for row in range(len(values)):
        for i in range(values.shape[1]):
            machine.registers[i] = values[row, i]
        machine.run(code)
        for i in range(len(results)):
            out[row, i] = machine.registers[results[i]]
