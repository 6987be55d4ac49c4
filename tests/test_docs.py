"""Every Python example in the manual runs, each page from top to bottom."""

import inspect
import re

import pytest
from support import ROOT

import bandit_pp as bp

EXAMPLES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (code := "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "example"})


def test_every_public_function_has_an_example():
    for module in (bp, bp.plots, bp.checks):
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                assert ">>>" in function.__doc__, name
