"""What every study shares: its two flags, its output folder and the example models."""

import argparse
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.figure import Figure

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Options:
    """Which size to run, and the folder for the results."""

    quick: bool
    output: Path

    def save(self, name: str, result: xr.Dataset | Figure) -> None:
        """Write a dataset to ``name.nc``, or a figure to ``name.png``."""
        if isinstance(result, Figure):
            result.savefig(self.output / f"{name}.png", dpi=130)
            plt.close(result)
        else:
            result.to_netcdf(self.output / f"{name}.nc")


def options() -> Options:
    """Parse ``--quick`` and ``--output``, and create the folder."""
    parser = argparse.ArgumentParser(
        description=sys.modules["__main__"].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--quick", action="store_true", help="run a size that takes seconds")
    parser.add_argument(
        "--output",
        type=Path,
        default=HERE / "results",
        metavar="FOLDER",
        help="where datasets and figures go (default: analyses/results)",
    )
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    return Options(given.quick, given.output)


def model(name: str) -> dict[str, Any]:
    """Run ``models/name.py`` and return the names that it defines."""
    return runpy.run_path(str(HERE.parent / "models" / f"{name}.py"))
