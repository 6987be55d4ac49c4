"""Write a tape's terms as a machine's instructions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled.machine import Machine, execute_rows
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.compiled.tape import Tape, Term, dtype_of, text

_READS = {"float64": "{}", "bool": "({} != 0.0)", "int64": "int({})"}


class Assembler:
    """Gives each term a register, and writes instructions. The terms in ``first`` go first."""

    def __init__(self, tape: Tape, first: Iterable[Term]) -> None:
        self._tape = tape
        self._registers: dict[Any, int] = {term: i for i, term in enumerate(first)}
        self._constants: dict[int, float] = {}
        self._operations: dict[str, tuple[int, int]] = {}  # By formula: its number and its arity.
        self._instructions: dict[Term, list[int]] = {}
        self._run: Any = None

    def register(self, value: Any) -> int:
        """Where a term or a constant is held."""
        is_term = isinstance(value, Term)
        place = self._registers.setdefault(value if is_term else text(value), len(self._registers))
        if not is_term:
            self._constants[place] = float(value)
        return place

    def _instruction(self, term: Term, arguments: tuple[Any, ...]) -> list[int]:
        if term not in self._instructions:
            reads = [
                _READS[dtype_of(each)].format(f"r[np.uint64(code[i + np.uint64({2 + k})])]")
                for k, each in enumerate(arguments)
            ]
            formula = reads[0] if term.op is None else self._tape.formula(term, reads)
            number, _ = self._operations.setdefault(formula, (len(self._operations), len(reads)))
            self._instructions[term] = [number, *map(self.register, (term, *arguments))]
        return self._instructions[term]

    def code(
        self, outputs: Iterable[Any], defined: Mapping[Term, Any], varying: Any = None
    ) -> tuple[list[int], set[int]]:
        """Instructions for the outputs, and the registers of the inputs that they read.

        ``defined`` gives some inputs as other terms. If there are ``varying`` sources, terms that
        have none of them are taken to be in their registers already.
        """
        code: list[int] = []
        inputs, seen, pending = set(), set(), [(each, False) for each in outputs]
        while pending:
            term, ready = pending.pop()
            if not isinstance(term, Term) or (varying is not None and not term.sources & varying):
                continue
            arguments = (defined[term],) if term in defined else term.args
            if ready:
                code += self._instruction(term, arguments)
            elif term.op is None and term not in defined:
                inputs.add(self.register(term))
            elif term not in seen:
                seen.add(term)
                pending += [(term, True), *((each, False) for each in arguments)]
        return code, inputs

    def machine(self) -> Machine:
        """A fresh machine. It can run only code written before the first call of this method."""
        if self._run is None:
            # Unsigned indices spare the test for negative ones.
            lines = ["r, i = machine.registers, np.uint64(0)", "while i < len(code):"]
            lines += ["    op, out = code[i], np.uint64(code[i + np.uint64(1)])", "    if op < 0:"]
            lines += ["        return"]
            for formula, (number, arity) in self._operations.items():
                lines += [f"    elif op == {number}:", f"        r[out] = {formula}"]
                lines += [f"        i += np.uint64({2 + arity})"]
            self._run = self._tape.define("machine, code", lines, compiled=True)
        registers = zeros(len(self._registers))
        registers[list(self._constants)] = list(self._constants.values())
        return Machine(registers=registers, run=self._run)


def tabulate(tape: Tape, inputs: Sequence[Term], outputs: Sequence[Any], values: Floats) -> Floats:
    """Compute the outputs at each row of values for the inputs."""
    assembler, out = Assembler(tape, inputs), np.empty((len(values), len(outputs)))
    code = np.array(assembler.code(outputs, {})[0], np.int64)
    results = np.array(list(map(assembler.register, outputs)), np.int64)
    execute_rows(assembler.machine(), code, np.ascontiguousarray(values), results, out)
    return out
