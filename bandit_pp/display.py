"""How results print in a terminal and in a notebook."""

import html
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def figure(value: float) -> str:
    """Write a number to six significant digits."""
    return f"{value:.6g}"


def two_digits(count: float) -> str:
    """Write a rough count, as in 12,000."""
    return f"{float(f'{count:.2g}'):,.0f}"


def spell_mix(shares: "pd.Series") -> str:
    """Write a mix as its one arm, or as in: 60% “a” with 40% “b”."""
    played = shares[shares > 0].sort_values(ascending=False, kind="stable")
    if len(played) == 1:
        return f"“{played.index[0]}”"
    parts = [
        f"{100 * share:.2g}% “{name}”" if share < 0.995 else f"{share:.1%} “{name}”"
        for name, share in played.items()
    ]
    return f"{', '.join(parts[:-1])} with {parts[-1]}"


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
