"""Names that the examples in docstrings take for granted."""

import matplotlib
import numpy as np
import pytest

import bandit_pp as bp

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(bp=bp, np=np)
