"""What all plots share: axes, colours, and labels that are never parsed as mathematics."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes

INK, FAINT = "#222222", "#8a8a8a"
SIZE = 7.2, 4.2
MOST_LABELS = 20
_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#6A3D9A",
    "#7F7F7F",
    "#8C564B",
    "#BCBD22",
)
_DASHES = "-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)), (0, (8, 1.5, 1, 1.5, 1, 1.5))
_MARKERS = "os^Dv<>PXh*"
_USUAL = {
    "LeanUCB": 0,
    "Thompson": 1,
    "BlockUCB": 2,
    "KLUCB": 3,
    "IMED": 4,
    "Tracking": 5,
    "UCB1": 6,
    "EqualSplit": 7,
}


def colour(index: int) -> str:
    """A colour from a palette that colour-blind readers can tell apart."""
    return _COLOURS[index % len(_COLOURS)]


def styles(labels: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """A colour, a dash and a marker for each policy's label.

    They follow from the label, so a policy looks the same in every figure. If two labels would get
    the same style, the later label takes the next free style.
    """
    found: dict[Any, dict[str, Any]] = {}
    taken: set[int] = set()
    for label in sorted(map(str, labels), key=lambda each: (each not in _USUAL, each)):
        kind = label.partition("(")[0]
        index = _USUAL.get(kind, zlib.crc32(label.encode())) % len(_COLOURS)
        while index in taken:
            index = index + 1 if len(taken) >= len(_COLOURS) else (index + 1) % len(_COLOURS)
        taken.add(index)
        marker = _MARKERS[index % len(_MARKERS)]
        found[label] = {
            "color": colour(index),
            "ls": _DASHES[index % len(_DASHES)],
            "marker": marker,
        }
    return found


def axes(ax: Axes | None, x: Any, y: Any) -> Axes:
    """Label the given axes, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def mean_title(minimize: bool) -> str:
    """What an axis of means is called."""
    return "mean outcome, lower is better" if minimize else "mean reward"


def short(name: Any) -> str:
    """A name cut to fit in a figure."""
    return text if len(text := str(name)) <= 44 else text[:43] + "…"


def legend(ax: Axes, entries: Mapping[Any, Any], **options: Any) -> None:
    """Add a legend of handles by label, unless there are too many to read."""
    if 0 < len(entries) <= MOST_LABELS:
        blanks = [" "] * len(entries)  # matplotlib would hide a label that starts with "_".
        styled: dict[str, Any] = {"frameon": False, "fontsize": "small"} | options
        for text, label in zip(
            ax.legend(entries.values(), blanks, **styled).get_texts(), entries, strict=True
        ):
            text.set(text=short(label), parse_math=False)
