"""Lay an analysis out as a page. The template escapes all text."""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2
from matplotlib.figure import Figure

from bandit_pp import checks, plots
from bandit_pp.display import for_reading, with_interval
from bandit_pp.plots.canvas import SIZE
from bandit_pp.report import tables
from bandit_pp.report.analysis import Analysis
from bandit_pp.summaries.reading import baselines

_MOST_HULLS = 4


def _picture(plot: Callable[..., Any], *arguments: Any) -> str:
    figure, png = Figure(figsize=SIZE, layout="constrained"), io.BytesIO()
    plot(*arguments, ax=figure.subplots())
    figure.savefig(png, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def render(analysis: Analysis, title: str, description: str | None, dataset_name: str) -> str:
    """Return the page as HTML."""
    bound, runs = analysis.bound, analysis.runs
    learning, setting = runs, bound.bandit.setting
    if runs is not None and runs.sizes["policy"] > len(baselines(runs)):
        learning = runs.drop_sel(policy=baselines(runs))

    def cell(value: Any, digits: int = 2 if analysis.fit else 6) -> str:
        return for_reading(value, digits) if isinstance(value, float) else str(value)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bandit_pp.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(cell=cell)
    environment.globals.update(
        picture=_picture, plots=plots, tables=tables, with_interval=with_interval
    )
    return environment.get_template("page.html").render(
        title=title,
        paragraphs=(description or "").split("\n\n"),
        dataset_name=dataset_name,
        forecast=bound.forecast(analysis.horizon),
        learning=learning,
        bandit=bound.bandit,
        resources=setting.resources[: min(setting.paid, _MOST_HULLS)] or (None,),
        verdicts=checks.run_all(bound.bandit, learning, bound=bound, policies=analysis.policies),
        **vars(analysis),
    )
