"""How results print in a terminal and in a notebook."""

import html
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def figure(value: float) -> str:
    """Write a number to six significant digits."""
    return f"{value:.6g}"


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
