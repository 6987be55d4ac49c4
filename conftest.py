"""Names that the examples in docstrings take for granted, and a fixture for the tests of logs."""

import matplotlib
import numpy as np
import pytest

import bandit_pp as bp

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(bp=bp, np=np)


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file, and read it as a log."""

    def read(content, name="pilot.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bp.read_log(tmp_path / name, **options)

    return read
