"""One self-contained HTML page on a problem, with its simulation as netCDF."""

from bandit_pp.report.analysis import Analysis, analyse
from bandit_pp.report.page import render

__all__ = ["Analysis", "analyse", "render"]
