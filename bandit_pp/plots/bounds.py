"""Plots of the allocation program and of sweeps."""

import json
import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from bandit_pp.compiled.structs import Floats
from bandit_pp.errors import InputError
from bandit_pp.plots.canvas import FAINT, INK, MOST_LABELS, axes, colour, legend, mean_title, short
from bandit_pp.problem import Bandit
from bandit_pp.summaries.reading import require
from bandit_pp.theory.bound import Bound, lower_bound

_TITLES = {"constant": "regret constant M", "value": "best mean reward z", "kl_inf": "K"}


def _upper_hull(costs: Floats, means: Floats) -> Floats:
    """The corners of the best mean that each rate can buy."""
    corners: list[Floats] = []
    for point in np.column_stack([costs, means])[np.lexsort((-means, costs))]:
        if corners and point[1] <= corners[-1][1]:
            continue
        while (
            len(corners) > 1
            and np.linalg.det([corners[-1] - corners[-2], point - corners[-2]]) >= 0
        ):
            corners.pop()
        corners.append(point)
    return np.array(corners)


def _name_points(ax: Axes, names: Any, x: Floats, y: Floats) -> None:
    """Label points from below. A label that would overlap another moves down, on a thin line."""
    ax.margins(0.1, 0.2)
    ax.autoscale_view()
    across, up = ax.transLimits.transform(np.column_stack([x, y])).T
    placed: list[tuple[float, float, float]] = []
    for i in np.argsort(-up) if len(names) <= MOST_LABELS else ():
        lines = textwrap.wrap(short(names[i]), 16) or [""]
        half, height = 0.0062 * max(map(len, lines)) + 0.005, up[i] - 0.035
        centre = float(np.clip(across[i], half, 1 - half))
        for other_centre, other_half, other_height in placed:
            if abs(centre - other_centre) < half + other_half and height > other_height:
                height = other_height
        placed.append((centre, half, height - 0.048 * len(lines)))
        line = {"arrowstyle": "-", "color": FAINT, "lw": 0.6, "shrinkB": 4}
        ax.annotate(
            "\n".join(lines),
            (x[i], y[i]),
            (centre, height),
            textcoords="axes fraction",
            ha="center",
            va="top",
            fontsize="small",
            parse_math=False,
            bbox={"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 0.5},
            arrowprops=line if height < up[i] - 0.04 else None,
        )


def hull(bound: Bound | Bandit, resource: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot cost against mean, with the hull, the budget line and each arm's gap.

    With several resources, one is shown. Each arm's mean is then adjusted for the others, by their
    prices times the arm's costs beyond their rates. Without a budget the arms stand side by side.

    >>> arms = [bp.families.Bernoulli().at(p=p) for p in (0.3, 0.6, 0.9)]
    >>> bp.plots.hull(bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=5))).get_xlabel()
    'cost per pull'
    """
    bound = bound if isinstance(bound, Bound) else lower_bound(bound)
    setting, best = bound.bandit.setting, bound.allocation
    if resource is not None and resource not in setting.resources:
        raise InputError(f"resource is {resource!r}. Choose from {list(setting.resources)}.")
    means, entries = bound.bandit.means, dict[str, Any]()
    sign, title = setting.sign, mean_title(setting.minimize)
    if setting.resources:
        shown = setting.resources.index(resource) if resource else 0
        others = sign * best.prices.values * (np.arange(len(setting.resources)) != shown)
        costs, rate = setting.costs[:, shown], setting.per_round[shown]
        means = means - (setting.costs - setting.per_round) @ others
        ax = axes(
            ax,
            f"{setting.resources[shown]} per pull",
            title + ", net of other resources" * bool(others.any()),
        )
        corners = _upper_hull(costs, sign * means) * [1, sign]
        corners = np.vstack([corners, [max(costs.max(), rate), corners[-1, 1]]])
        (entries["best mean at each rate"],) = ax.plot(*corners.T, color=FAINT, lw=1.5)
        ends = np.array([costs.min(), corners[-1, 0]])
        tangent = best.value + sign * best.prices.values[shown] * (ends - rate)
        (entries["mean needed at the price"],) = ax.plot(ends, tangent, ":", color=colour(1), lw=1)
        entries[f"budget: {rate:g} a round"] = ax.axvline(rate, color=INK, ls="--", lw=1)
        (entries[f"z = {best.value:.4g}"],) = ax.plot(
            rate, best.value, "*", color=INK, ms=12, zorder=4
        )
    else:
        costs, ax = np.arange(len(means), dtype=float), axes(ax, "arm", title)
        ax.set_xticks([])
        entries[f"z = {best.value:.4g}"] = ax.axhline(best.value, color=FAINT, lw=1.5)
    gaps, played = bound.gaps.values, best.shares.values > 0
    if (lacking := (gaps > 0) & (gaps < np.inf)).any():
        entries["gap"] = ax.vlines(
            costs[lacking], means[lacking], (means + sign * gaps)[lacking], color=colour(1), lw=2
        )
    groups = {
        "in the best mix": (played, "o", colour(0)),
        "left out": (~played & (gaps < np.inf), "o", "white"),
        "never affordable": (gaps == np.inf, "X", "white"),
    }
    for label, (members, marker, face) in groups.items():
        if members.any():
            entries[label] = ax.scatter(
                costs[members],
                means[members],
                45,
                face,
                marker=marker,
                edgecolors=colour(0),
                zorder=3,
            )
    _name_points(ax, setting.names, costs, means)
    legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=4, columnspacing=1)
    return ax


def _swept(sweep: xr.Dataset, variable: str, count: int) -> tuple[xr.DataArray, xr.DataArray]:
    basis, values = require(sweep, "basis", "bp.sweep"), require(sweep, variable, "bp.sweep")
    if basis.ndim != count:
        raise InputError(
            f"The sweep runs over {list(basis.dims)}. Use sweep_lines for one dimension and "
            "sweep_map for two, and .sel(...) to drop the rest."
        )
    return basis.sortby(list(basis.dims)), values.sortby(list(basis.dims)).transpose(
        *basis.dims, ...
    )


def _title(sweep: xr.Dataset, variable: str) -> str:
    if variable == "value" and "minimize" in json.loads(sweep.attrs.get("problem", "{}")):
        return "lowest mean z"
    return _TITLES.get(variable, variable)


def _spans_decades(values: Floats) -> bool:
    finite = values[np.isfinite(values)]
    return bool((finite > 0).any() and finite.max() > 30 * np.median(finite[finite > 0]))


def sweep_lines(sweep: xr.Dataset, variable: str = "constant", *, ax: Axes | None = None) -> Axes:
    """Plot a sweep over one dimension. Dotted lines mark where the optimal basis changes.

    >>> arms = [bp.families.Bernoulli().at(p=p) for p in (0.3, 0.6, 0.9)]
    >>> problem = bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=5))
    >>> bp.plots.sweep_lines(bp.sweep(problem, per_round=np.linspace(1, 11, 101))).get_ylabel()
    'regret constant M'
    """
    basis, values = _swept(sweep, variable, 1)
    x, ax = basis[basis.dims[0]].values, axes(ax, basis.dims[0], _title(sweep, variable))
    changes = np.flatnonzero(np.diff(basis.values)) + 1
    table, entries = values.values.reshape(len(x), -1).astype(float), dict[Any, Any]()
    alone = np.intersect1d(np.append(changes, 0), np.append(changes, len(x)) - 1)
    for i, column in enumerate(table.T):
        (line,) = ax.plot(*(np.insert(v, changes, np.nan) for v in (x, column)), color=colour(i))
        ax.plot(x[alone], column[alone], ".", color=colour(i))
        if values.ndim > 1:
            entries[values[values.dims[1]].values[i]] = line
    for change in np.setdiff1d(changes, alone + 1) if len(x) > 20 else changes:
        entries["basis changes"] = ax.axvline(
            (x[change - 1] + x[change]) / 2, color=FAINT, ls=":", lw=1
        )
    if (endless := np.isinf(table).any(axis=1)).any():
        (entries["infinite"],) = ax.plot(
            x[endless],
            0 * x[endless] + 1,
            "^",
            color=INK,
            ms=4,
            transform=ax.get_xaxis_transform(),
            clip_on=False,
        )
    if _spans_decades(table):
        ax.set_yscale("symlog", linthresh=np.median(table[(table > 0) & (table < np.inf)]) / 3)
        ax.set_ylim(bottom=0)
    legend(ax, entries)
    return ax


def _edges(centres: Floats) -> Floats:
    middles = (centres[1:] + centres[:-1]) / 2 if len(centres) > 1 else centres + 0.5
    return np.concatenate(
        [
            [2 * centres[0] - middles[0]],
            middles[: len(centres) - 1],
            [2 * centres[-1] - middles[-1] + (len(centres) == 1)],
        ]
    )


def sweep_map(sweep: xr.Dataset, variable: str = "constant", *, ax: Axes | None = None) -> Axes:
    """Plot a sweep over two dimensions as a heat map, with borders where the optimal basis changes.

    Infeasible points are blank. On a log scale, zero is grey; an infinite value is red.

    >>> arms = [bp.families.Bernoulli().at(p=p) for p in (0.3, 0.6, 0.9)]
    >>> problem = bp.Bandit(arms, bp.Budget(costs=[1, 4, 10], per_round=5))
    >>> grid = bp.sweep(problem, per_round=[2, 5, 8], parameters={1: {"p": [0.4, 0.6]}})
    >>> bp.plots.sweep_map(grid, "value").get_ylabel()
    '1.p'
    """
    from matplotlib import colormaps

    basis, values = _swept(sweep, variable, 2)
    if values.ndim > 2:
        raise InputError(
            f"{variable!r} also runs over {values.dims[2]!r}. Choose one with "
            f".sel({values.dims[2]}=...)."
        )
    ax, table = axes(ax, *basis.dims), values.values.astype(float)
    x, y = (_edges(basis[dim].values) for dim in basis.dims)
    finite, norm = table[np.isfinite(table)], None
    if _spans_decades(table):
        least, most = np.quantile(finite[finite > 0], [0, 0.99])
        norm = LogNorm(least, most)
        table = np.where(table == 0, least / 10, table)
    shades = colormaps["viridis"].with_extremes(under="#cccccc")
    mesh = ax.pcolormesh(x, y, np.ma.masked_invalid(table.T), cmap=shades, norm=norm)
    ax.pcolormesh(
        x, y, np.ma.masked_where(~np.isinf(table.T), 0 * np.isinf(table.T)), cmap="autumn"
    )
    ax.figure.colorbar(
        mesh, ax=ax, label=_title(sweep, variable), extend="both" if norm else "neither"
    )
    borders = [
        [(x[i + 1], y[j]), (x[i + 1], y[j + 1])]
        for i, j in np.argwhere(np.diff(basis.values, axis=0))
    ]
    borders += [
        [(x[i], y[j + 1]), (x[i + 1], y[j + 1])]
        for i, j in np.argwhere(np.diff(basis.values, axis=1))
    ]
    ax.add_collection(LineCollection(borders, colors="white", linewidths=1))
    ax.set_title("white borders: the optimal basis changes", fontsize="small")
    return ax
