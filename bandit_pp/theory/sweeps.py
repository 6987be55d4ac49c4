"""The bound over a grid of budgets or parameters."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bandit_pp import validation
from bandit_pp.compiled.control import Control
from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.execution import Plan, execute, provenance
from bandit_pp.execution.plan import Arrays, Part
from bandit_pp.families.arm import Arm
from bandit_pp.families.bounded import Bounded
from bandit_pp.families.members import EPSILON, Parameters, member
from bandit_pp.problem.bandit import Bandit, require_bandit
from bandit_pp.theory.batch import VARIABLES, bounds


@dataclass(frozen=True)
class _Axis:
    name: str
    values: Floats
    index: int  # Of the resource or the arm.
    parameter: str | None = None
    entry: tuple[int, ...] = ()  # Of a vector.


def _values(name: str, values: ArrayLike) -> Floats:
    array = validation.array(name, values)
    if not len(array):
        raise InputError(f"{name} is empty. Give at least one value.")
    return array


def _rate_axes(bandit: Bandit, per_round: Any) -> list[_Axis]:
    resources = bandit.setting.resources[: bandit.setting.paid]
    named = isinstance(per_round, Mapping)
    if not (set(per_round) <= set(resources) if named else len(resources) == 1):
        raise InputError(
            f"per_round is {per_round!r}, and the problem's resources are {list(resources)}. "
            "Give a list for a problem with one resource, or a dictionary by resource."
        )
    axes = [
        _Axis(name, _values("per_round", values), resources.index(name) if named else 0)
        for name, values in (per_round if named else {"per_round": per_round}).items()
    ]
    for axis in axes:
        validation.number("per_round", axis.values.min(), 0)
    return axes


def _shared_axes(joint: Any, truth: Parameters, parameters: Any) -> list[_Axis]:
    """The axes of a joint model. An entry of a vector is named as in ``slopes[2]``."""
    entries = {
        name + (f"[{', '.join(map(str, entry))}]" if entry else ""): (name, entry)
        for name in (joint.unknown if joint.members else joint.parameters)
        for entry in np.ndindex(np.shape(truth[name]))
    }
    if not isinstance(parameters, Mapping) or not parameters.keys() <= entries.keys():
        raise InputError(
            f"parameters is {parameters!r}. For a joint model give {{parameter: values}}, and "
            f"choose from {list(entries)[:20]}."
        )
    axes = [_Axis(k, _values(k, values), 0, *entries[k]) for k, values in parameters.items()]
    for point in itertools.product(*(axis.values for axis in axes)):
        values = member(_moved(truth, zip(axes, np.array(point)[:, None], strict=True)), 0)
        (joint.complete if joint.members else joint.check_member)(values)
    return axes


def _moved(truth: Parameters, changes: Iterable[tuple[_Axis, Floats]]) -> Parameters:
    """A batch of members that differ from the truth along some axes."""
    batch: dict[Any, Any] = dict(truth)
    for axis, values in changes:
        if not isinstance(old := batch[axis.parameter], np.ndarray):
            batch[axis.parameter] = np.repeat(np.array([old], float), len(values), axis=0)
        batch[axis.parameter][:, *axis.entry] = values
    return batch


def _parameter_axes(bandit: Bandit, parameters: Any) -> list[_Axis]:
    if joint := bandit.setting.model.joint:
        return _shared_axes(joint, bandit.truth[0], parameters)
    if not isinstance(parameters, Mapping) or not all(
        isinstance(v, Mapping) for v in parameters.values()
    ):
        raise InputError(f"parameters is {parameters!r}. Give {{arm: {{parameter: values}}}}.")
    axes = []
    for label, grid in parameters.items():
        index = bandit.setting.index(label)
        arm = bandit.arms[bandit.names[index]]
        free = arm.family.unknown if arm.family.members else arm.family.parameters
        sweepable = not isinstance(arm.family, Bounded)
        scalars = [name for name in free if sweepable and isinstance(arm.values[name], float)]
        for name, values in grid.items():
            if name not in scalars:
                others = f"Choose from {scalars}" if scalars else "Sweep per_round or another arm"
                raise InputError(f"{name!r} cannot be swept for {label!r}. {others}.")
            axes.append(_Axis(f"{label}.{name}", _values(name, values), index, name))
        if grid:
            _check_members(arm, axes[len(axes) - len(grid) :])
    return axes


def _check_members(arm: Arm, axes: list[_Axis]) -> None:
    family, base = arm.family, arm.family.unrestricted
    names = [str(axis.parameter) for axis in axes]
    if family.closed_form:  # Each parameter's domain is an interval.
        for name, axis in zip(names, axes, strict=True):
            base.check(name, axis.values.min()), base.check(name, axis.values.max())
        return
    for point in itertools.product(*(axis.values.tolist() for axis in axes)):
        values = {
            **arm.values,
            **{k: base.check(k, v) for k, v in zip(names, point, strict=True)},
        }
        (family.complete if family.members else base.check_member)(values)


@dataclass(frozen=True)
class _Grid:
    bandit: Bandit
    axes: list[_Axis]

    def __call__(self, part: Part, out: Arrays, control: Control) -> None:
        setting = self.bandit.setting
        quick = all(family.closed_form for family in setting.families)
        size = 100_000 if quick else 1 if setting.model.searches else 200
        step = max(size // len(setting.names), 1)  # Small enough for Ctrl-C to be heard.
        for start in range(part[0].start, part[0].stop, step):
            if control.stop:
                return
            points = np.arange(start, min(start + step, part[0].stop))
            results = self.solve(points)
            for name, array in out.items():
                array[points - part[0].start] = results[name]
            control.done += len(points)

    def solve(self, points: Any) -> dict[str, Any]:
        setting = self.bandit.setting
        net = (setting.units.net / setting.units.per_one)[None]
        members = list(self.bandit.truth)
        places = np.unravel_index(points, [len(axis.values) for axis in self.axes])
        for axis, place in zip(self.axes, places, strict=True):
            if axis.parameter is not None:
                members[axis.index] = _moved(members[axis.index], [(axis, axis.values[place])])
                continue
            net = np.repeat(net, len(points) // len(net), axis=0)
            costs = setting.costs[:, axis.index]
            extra = costs - axis.values[place, None]
            net[:, :, axis.index] = np.where(abs(extra) <= 4 * EPSILON * costs, 0.0, extra)
        return bounds(setting.model, members, net, len(points))


def sweep(
    bandit: Bandit,
    *,
    per_round: ArrayLike | Mapping[str, ArrayLike] | None = None,
    parameters: Mapping[Any, Any] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> xr.Dataset:
    """Compute the bound at every point of a grid.

    Parameters
    ----------
    per_round
        Rates to try: a list, or lists by resource. Each list is a dimension of the result.
    parameters
        True values to try, as ``{arm: {parameter: values}}``. The dimension is ``arm.parameter``.
        For a joint model, give ``{parameter: values}``, or ``{'parameter[2]': values}`` for an
        entry.
    workers, progress, client
        As in :func:`simulate`.

    Returns
    -------
    xarray.Dataset
        ``constant`` (M), its ``upper`` bound, ``exploration``, ``value`` (z), ``means``,
        ``shares``, ``gaps``, ``kl_inf``, ``prices``, ``degenerate``, and ``basis``, which numbers
        the distinct sets of played arms and binding resources. Where no mix fits the budget,
        ``feasible`` is false and the results are NaN.

    Examples
    --------
    >>> noisy = bp.families.Normal(sigma=1)
    >>> arms = [noisy.at(mu=1), noisy.at(mu=2.5), noisy.at(mu=3)]
    >>> problem = bp.Bandit(arms, bp.Budget(costs=[1, 2, 3], per_round=2))
    >>> bp.sweep(problem, per_round=[0.5, 1.5, 2, 3])["value"].values
    array([ nan, 1.75, 2.5 , 3.  ])
    """
    require_bandit(bandit)
    axes = [] if per_round is None else _rate_axes(bandit, per_round)
    axes += [] if parameters is None else _parameter_axes(bandit, parameters)
    if not axes:
        raise InputError("There is nothing to sweep. Give per_round or parameters.")
    if taken := {axis.name for axis in axes} & {*VARIABLES, "basis", "arm", "resource"}:
        raise InputError(f"{taken.pop()!r} names a part of the result. Rename the resource.")
    shape, setting = [len(axis.values) for axis in axes], bandit.setting
    labels = {"arm": list(bandit.names), "resource": list(setting.resources)}
    grid = _Grid(bandit, axes)
    plan = Plan(
        leading=("point",),
        variables=VARIABLES,
        coords={"point": range(math.prod(shape)), **labels},
        attrs=provenance("sweep", problem=bandit.describe()),
        fill=grid,
        work=1,
        unit="bounds",
        steps=10 * len(bandit.names),
        prepare=functools.partial(grid.solve, np.arange(1)),
    )
    flat = execute(
        plan, remedy="Use a coarser grid.", workers=workers, progress=progress, client=client
    )
    active = np.packbits(np.hstack([flat["shares"].values > 0, flat["prices"].values > 0]), axis=1)
    basis = np.unique(active.view(f"V{active.shape[1]}").ravel(), return_inverse=True)[1]
    flat["basis"] = "point", np.where(flat["feasible"], basis, -1)
    dims = tuple(axis.name for axis in axes)
    variables = {
        k: (dims + v.dims[1:], v.values.reshape(*shape, *v.shape[1:])) for k, v in flat.items()
    }
    return xr.Dataset(variables, {axis.name: axis.values for axis in axes} | labels, flat.attrs)
