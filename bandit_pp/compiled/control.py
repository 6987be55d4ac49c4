"""The link between a long kernel and the thread that watches it."""

from bandit_pp.compiled.compiler import inline
from bandit_pp.compiled.structs import Struct

POLL = 256  # Steps between looks at the stop flag; a power of two.


class Control(Struct):
    """One worker's stop flag and progress counter."""

    stop: int
    done: float


UNWATCHED = Control()  # For work that nothing stops.


@inline
def interrupted(control: Control, step: int, worth: float) -> bool:
    """Every ``POLL`` steps, add ``worth`` for each to the progress and check the stop flag."""
    if step & (POLL - 1):
        return False
    control.done += POLL * worth
    return control.stop != 0
