"""Every study runs at its quick size, and every notebook runs from top to bottom."""

import json
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
import xarray as xr
from nbclient import NotebookClient

ANALYSES = Path(__file__).resolve().parents[1] / "analyses"
NOTEBOOKS = sorted((ANALYSES / "notebooks").glob("*.ipynb"))


def _has_quick_size(path):
    source = path.read_text(encoding="utf-8")
    return path.stem not in ("study", "problems") and ("--quick" in source or ".quick" in source)


STUDIES = sorted(filter(_has_quick_size, ANALYSES.glob("*.py")))


@pytest.fixture
def run_study(tmp_path, monkeypatch):
    """Run a script as the command line would, from an empty folder, and return its names."""

    def run(path):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ANALYSES)
        monkeypatch.setattr(sys, "argv", [str(path), "--quick", "--output", "results"])
        return runpy.run_path(str(path), run_name="__main__")

    yield run
    plt.close("all")


def test_studies_and_notebooks_are_found():
    assert STUDIES
    assert NOTEBOOKS


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_study_prints_and_saves(path, run_study, tmp_path, capsys):
    run_study(path)
    assert capsys.readouterr().out.strip()
    assert [each.name for each in tmp_path.iterdir()] == ["results"]
    saved = list((tmp_path / "results").iterdir())
    assert saved
    assert all(each.stat().st_size for each in saved)
    for each in (tmp_path / "results").glob("*.nc"):
        assert xr.load_dataset(each).data_vars


def test_transfer_operator_agrees_with_simulated_ratios(run_study):
    result = run_study(ANALYSES / "one_step_ratio.py")["result"]
    # Dvoretzky-Kiefer-Wolfowitz: each curve strays this far with a chance under 2 exp(-16).
    tolerance = (8 / result.attrs["runs"]) ** 0.5
    assert abs(result["simulated"] - result["exact"]).max() < tolerance
    assert abs(result["simulated"] - result["exact"].shift(level=1)).max() > tolerance


def test_pilot_notebook_has_the_trials_counts():
    arms = runpy.run_path(str(ANALYSES.parent / "models" / "stroke_trial.py"))["ARMS"]
    notebook = nbformat.read(ANALYSES / "notebooks" / "4_from_pilot_to_decision.ipynb", 4)
    lines = {line for cell in notebook.cells for line in cell.source.splitlines()}
    assert {",".join(map(str, (name, *row))) for name, row in arms.items()} <= lines


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, tmp_path_factory, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Clear the stored outputs."

    # An installed kernel named python3 may belong to another environment.
    jupyter = tmp_path_factory.mktemp("jupyter")
    (kernel := jupyter / "kernels" / "tested").mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "tested", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(jupyter))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, kernel_name="tested", timeout=600, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
