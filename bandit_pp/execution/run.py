"""Carry out a plan."""

import functools
import itertools
import math
import os
import pickle
import threading
from collections.abc import Callable
from typing import Any

import psutil
import xarray as xr

from bandit_pp import validation
from bandit_pp.compiled.control import Control
from bandit_pp.errors import InputError
from bandit_pp.execution.plan import Arrays, Part, Plan
from bandit_pp.execution.threads import on_threads, progress_bar

_PREPARING = threading.Lock()  # PyMC's graphs are not built safely by two threads at once.
_SHORT = 1e5  # Work is not split into parts of fewer loop steps than this.


def require_memory(nbytes: float, remedy: str) -> None:
    """Refuse a result that cannot fit in memory."""
    if nbytes > 1e8 and nbytes > 0.8 * (available := psutil.virtual_memory().available):
        raise InputError(
            f"The result would take {nbytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB of "
            f"memory is free. {remedy}"
        )


def worker_count(workers: int | None) -> int:
    """The given number of threads, or else one for each core."""
    cores = os.process_cpu_count()
    return validation.count("workers", (cores or 1) if workers is None else workers, 1, 1024)


def execute(
    plan: Plan,
    *,
    remedy: str,
    workers: int | None = None,
    progress: bool | None = None,
    client: Any = None,
    store: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Compute the plan's dataset. The result does not depend on where or in what parts."""
    workers = worker_count(workers)
    if store is None:
        require_memory(plan.nbytes + 8 * plan.length, remedy)
        plan.prepare()
        arrays = plan.allocate()
        pieces = 1 if workers == 1 else min(8 * workers, plan.length * plan.steps / _SHORT)
        parts = plan.parts(plan.chunk if client else math.ceil(plan.length / max(int(pieces), 1)))

        def keep(part: Part, values: Arrays) -> None:
            for name, array in arrays.items():
                array[part] = values[name]

        def task(part: Part, control: Control) -> None:
            plan.fill(part, {name: array[part] for name, array in arrays.items()}, control)

    else:
        from bandit_pp.execution.store import Store

        plan.prepare()
        target = Store(store, plan)
        parts, keep = target.unfinished, target.write  # type: ignore[assignment]

        def task(part: Part, control: Control) -> None:
            values = plan.compute(part, control)
            if not control.stop:
                keep(part, values)

    total = plan.work * sum(part[-1].stop - part[-1].start for part in parts)
    if client is None:
        on_threads(task, parts, workers, total, plan.unit, progress)
    else:
        with progress_bar(total, plan.unit, progress) as bar:
            _on_cluster(client, plan, parts, keep, bar)
    if store is not None:
        return target.open()
    variables = {name: (plan.dims(name), array) for name, array in arrays.items()}
    return xr.Dataset(variables | dict(plan.given), plan.coords, plan.attrs)


def _remotely(pickled: bytes, part: Part) -> Arrays:
    with _PREPARING:
        plan = _unpickled(pickled)
    return plan.compute(part)


@functools.lru_cache(maxsize=2)
def _unpickled(pickled: bytes) -> Plan:
    """Keep a plan for all its parts, so that a worker compiles users' code once."""
    plan = pickle.loads(pickled)
    plan.prepare()
    return plan


def _on_cluster(
    client: Any, plan: Plan, parts: list[Part], keep: Callable[[Part, Arrays], None], bar: Any
) -> None:
    """Keep a bounded number of parts in flight. Dask reruns those that a lost worker held."""
    if not hasattr(client, "nthreads"):
        raise InputError(f"client is {client!r}. Give a dask.distributed.Client.")
    import cloudpickle
    from distributed import as_completed

    shared = client.submit(bytes, cloudpickle.dumps(plan), pure=False)
    waiting, running = iter(parts), {}
    arrivals = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for part in itertools.islice(waiting, count):
            future = client.submit(_remotely, shared, part, pure=False)
            running[future] = part
            arrivals.add(future)

    try:
        submit(4 * max(sum(client.nthreads().values()), 4))
        for future in arrivals:
            keep(part := running[future], future.result())
            del running[future]
            bar.update(plan.work * (part[-1].stop - part[-1].start))
            submit(1)
    finally:
        client.cancel([*running, shared])
