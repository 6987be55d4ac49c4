"""Run kernels on threads while the main thread shows progress and listens for Ctrl-C."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from tqdm import tqdm

from bandit_pp.compiled.control import Control

_WORKER = threading.local()  # On a thread of ``on_threads``, it has that thread's ``control``.


def progress_bar(total: float, unit: str, progress: bool | None) -> Any:
    """By default, a bar that appears after a second, in a terminal or a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shown = watched if progress is None else progress
    delay = 0 if progress else 1
    return tqdm(
        total=total, unit=f" {unit}", unit_scale=True, delay=delay, disable=not shown, leave=False
    )


def on_threads(
    task: Callable[[Any, Control], None],
    parts: Sequence[Any],
    workers: int,
    total: float,
    unit: str,
    progress: bool | None,
) -> None:
    """Call ``task`` on each part. An error or an interrupt stops every worker."""
    queue = iter(parts)
    controls = [Control() for _ in range(min(workers, len(parts)))]

    def work(control: Control) -> None:
        _WORKER.control = control
        for part in queue:
            if not control.stop:
                task(part, control)

    with (
        ThreadPoolExecutor(max(len(controls), 1)) as pool,
        progress_bar(total, unit, progress) as bar,
    ):
        try:
            running = {pool.submit(work, control) for control in controls}
            while running:
                finished, running = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                bar.update(min(sum(control.done for control in controls), total) - bar.n)
        finally:
            for control in controls:
                control.stop = 1


def stoppably(task: Callable[[Control], Any]) -> Any:
    """Call ``task`` with a control that Ctrl-C stops, from the main thread or from a worker."""
    if hasattr(_WORKER, "control"):
        return task(_WORKER.control)
    results = []
    on_threads(lambda _, control: results.append(task(control)), [None], 1, 0, "", False)
    return results[0]


def check_stop() -> None:
    """On a worker whose work has been stopped, end it. The main thread hears Ctrl-C by itself."""
    if hasattr(_WORKER, "control") and _WORKER.control.stop:
        raise KeyboardInterrupt
