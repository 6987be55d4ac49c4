"""The ``report`` command."""

import argparse
import contextlib
from pathlib import Path

import xarray as xr

from bandit_pp import validation
from bandit_pp.cli.arguments import COLUMNS, FITTING, READING
from bandit_pp.cli.sources import fit_log, load
from bandit_pp.display import figure
from bandit_pp.errors import InputError
from bandit_pp.execution.files import local_path, replacing
from bandit_pp.problem import Bandit
from bandit_pp.report import analyse, opening, render
from bandit_pp.summaries import summarize
from bandit_pp.theory.bound import lower_bound


def _check_output(page: Path, source: Path) -> None:
    if (
        page.suffix.lower() not in (".html", ".htm")
        or page.is_dir()
        or page.resolve() == source.resolve()
    ):
        raise InputError(f"--output is {str(page)!r}. Give a file name that ends in .html.")


def _check_dataset(path: Path) -> None:
    """Refuse to overwrite a file at the dataset's path, unless an earlier report wrote it."""
    with contextlib.suppress(OSError, ValueError):
        if not path.exists():
            return
        with xr.open_dataset(path, engine="h5netcdf") as earlier:
            if "report" in earlier.attrs:
                return
    raise InputError(
        f"{path} exists and is no report's dataset. Move it, or give another --output."
    )


def report(options: argparse.Namespace) -> None:
    """Print the bound and a summary of the policies, and write the page and the dataset."""
    local_path("--output", options.output)  # Refuses a URL, and a path that cannot be reached.
    source, page = options.source.expanduser(), Path(options.output).expanduser()
    runs = validation.count("--runs", options.runs)
    horizon = None if options.horizon is None else validation.count("--horizon", options.horizon)
    rule = (
        validation.number("--error", options.error, 0, 0.5, closed=False),
        validation.number("--tolerance", options.tolerance, 0),
    )
    _check_output(page, source)
    _check_dataset(page.with_suffix(".nc"))
    if source.suffix.lower() == ".py":
        if unused := [
            name for name in (*COLUMNS, *READING, *FITTING) if getattr(options, name) is not None
        ]:
            raise InputError(
                f"--{unused[0].replace('_', '-')} is for a log. Declare everything in {source}."
            )
        defined, fit = load(source, "bandit", Bandit), None
    else:
        fit = fit_log(options)
        defined = {"bandit": fit.bandit, "__doc__": f"The log {source.name}"}
    bound = lower_bound(defined["bandit"])
    horizon = horizon or bound.bandit.setting.rounds or 10_000
    decision = opening.from_data(fit, *rule) if fit else opening.from_model(bound, *rule)
    print(*decision, sep="\n", end=f"\n\n{fit}\n\nAt the estimates:\n" if fit else "\n\n")
    print(f"{bound}\n{bound.forecast(horizon)!r} is forecast for a good policy.", flush=True)
    study = {"seed": options.seed, "workers": options.workers, "horizon": horizon, "runs": runs}
    analysis = analyse(decision, bound, fit, defined.get("policies"), **study)
    if analysis.runs is not None:
        print(f"\nRegret after {horizon:,} rounds, over {runs:,} runs")
        print(summarize(analysis.runs).to_string(float_format=lambda value: f"{value:.4g}"))
    for name, times in analysis.lock_on.items():
        mean, error = summarize(times).loc["mean"].iloc[:2]
        print(f"Mean lock-on time of {name}: {figure(mean)} ± {error:.2g}")
    for note in analysis.notes:
        print(note)
    title, _, description = (defined.get("__doc__") or source.stem).strip().partition("\n")
    html = render(analysis, title.rstrip("."), description.strip(), page.with_suffix(".nc").name)
    page.parent.mkdir(parents=True, exist_ok=True)
    with replacing(page) as draft:
        draft.write_text(html, encoding="utf-8")
        if analysis.runs is not None:
            with replacing(page.with_suffix(".nc")) as dataset:
                analysis.runs.assign_attrs(report=page.name).to_netcdf(dataset, engine="h5netcdf")
    print(f"\nWrote {page}" + f" and {page.with_suffix('.nc')}" * (analysis.runs is not None))
