"""How results print in a terminal and in a notebook."""

import html
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def figure(value: float, digits: int = 6) -> str:
    """Write a number to so many significant digits."""
    return f"{value:.{digits}g}"


def for_reading(value: float, digits: int = 6) -> str:
    """Write a number for a page: with commas between thousands, and a dash if there is none."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if 10 <= abs(rounded := float(figure(value, digits))) < 1e15 and rounded.is_integer():
        return f"{rounded:,.0f}".replace("-", "−")
    return figure(value + 0.0, digits).replace("-", "−")


def to_error(error: float, *values: float) -> list[str]:
    """Write numbers to the first digit of their error, or to its second if the first is 1 or 2.

    >>> to_error(0.0123, 0.90678), to_error(450, 12345.6)
    (['0.907'], ['12,300'])
    """
    if not 0 < error < math.inf:
        return [for_reading(value, 3 if error else 4) for value in values]
    places = -math.floor(math.log10(error / 3))
    return [
        f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−")
        if abs(value) < 1e15 and places <= 12
        else for_reading(value, 3)
        for value in values
    ]


def with_interval(middle: float, low: float, high: float) -> list[str]:
    """Write an estimate and its interval, to the digits that the interval's shorter side supports.

    >>> with_interval(0.90678, 0.89851, 0.91466), with_interval(48.3, 21.7, 51234.0)
    (['0.907', '0.899', '0.915'], ['48', '22', '51,000'])
    """
    sides = [side for side in (middle - low, high - middle) if side > 0]
    nearer = min(sides, default=0.0)
    return [
        to_error(max(nearer, abs(value - middle) / 10) if math.isfinite(middle) else middle, value)[
            0
        ]
        for value in (middle, low, high)
    ]


def count_of(count: float, thing: str) -> str:
    """Write a rough count, as in 12,000 pulls."""
    return f"{for_reading(math.ceil(count) if count < math.inf else count, 2)} {thing}" + "s" * (
        count > 1
    )


def percent(share: float) -> str:
    """Write a share, and never round it to none or all."""
    if 0 < share < 0.005 or 0.995 <= share < 1 - 1e-12:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def spell_mix(shares: "pd.Series") -> str:
    """Write a mix as its one arm, or as in: a mix of “a” (60%) and “b” (40%)."""
    played = shares[shares > 0].sort_values(ascending=False, kind="stable")
    if len(played) == 1:
        return f"“{played.index[0]}”"
    parts = [f"“{name}” ({percent(share)})" for name, share in played.items()]
    return f"a mix of {', '.join(parts[:-1])} and {parts[-1]}"


class Printable:
    """A result that prints as a headline above a table."""

    def headline(self) -> str:
        """Say in a line or two what the result is."""
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """Return the result's table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self.to_frame()
        if table.empty:
            return self.headline()
        return f"{self.headline()}\n{table.to_string(float_format=figure, max_rows=60)}"

    def _repr_html_(self) -> str:
        table = self.to_frame()
        body = "" if table.empty else table.to_html(float_format=figure, max_rows=60)
        headline = html.escape(self.headline()).replace("\n", "<br>")
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{headline}</p>{body}</div>'
