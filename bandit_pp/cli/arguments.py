"""The command's options."""

import argparse
from pathlib import Path

from bandit_pp import families

BUILT_IN = {name.lower(): name for name in families.__all__ if name not in ("Arm", "Family")}
COLUMNS = ("arm", "reward", "count", "successes", "cost", "spend", "time")
READING = ("sheet", "decimal", "dayfirst", "encoding", "missing")
CHOICES = ("minimize", "borrow", "allow_misfit", "allow_drift")
BUDGET = ("costs", "per_round", "total", "rounds", "min_share", "max_share", "rule", "reserve")
FITTING = ("family", "known", *BUDGET, *CHOICES)


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


_number.__name__ = "number"  # argparse names the type in its message.


def parser() -> argparse.ArgumentParser:
    """Build the parser."""
    top = argparse.ArgumentParser(prog="bandit-pp", description="Budgeted and dependent bandits.")
    report = top.add_subparsers(dest="command", required=True).add_parser(
        "report",
        help="write a report on a model or a log",
        description="Print the best mix and the regret constant, and write an HTML page and "
        "a netCDF dataset.",
        allow_abbrev=False,
    )
    add = report.add_argument
    add(
        "source",
        type=Path,
        help="a Python file that defines `bandit`, or a log in CSV, Excel or Parquet",
    )
    add(
        "-o",
        "--output",
        default="report.html",
        help="the page; the dataset goes beside it as .nc (default: %(default)s)",
    )
    add("--horizon", type=_number, help="rounds in each run (default: a total's, or 10000)")
    add("--runs", type=_number, default=200, help="runs of each policy (default: %(default)s)")
    add("--seed", type=_number, default=0, help="(default: %(default)s)")
    add(
        "--error",
        type=float,
        default=0.05,
        help="the chance of settling on a wrong mix (default: %(default)s)",
    )
    add("--tolerance", type=float, default=0, help="accept a mix within this of the best")
    add("--workers", type=_number, help="threads (default: one for each core)")

    add = report.add_argument_group("reading a log").add_argument
    for column in COLUMNS:
        meaning = {"cost": ": of one pull", "spend": ": a row's total cost"}.get(column, "")
        add(f"--{column}", metavar="COLUMN", help=f"the {column} column{meaning}")
    add("--missing", choices=("drop",), help="leave out rows that have no outcome")
    add("--sheet", help="the Excel sheet")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark, where it is ambiguous",
    )
    add(
        "--dayfirst",
        action=argparse.BooleanOptionalAction,
        help="whether 01/02/2024 is in February",
    )
    add("--encoding", help="the text encoding (default: UTF-8)")

    add = report.add_argument_group("fitting a log").add_argument
    add(
        "--family",
        help=f"{', '.join(BUILT_IN)}, or FILE.py:NAME (default for 0/1 rewards: bernoulli)",
    )
    add(
        "--known",
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
        help="what the learner knows, such as sigma=1, values=0,1,2, or low=0 high=10",
    )
    add(
        "--costs",
        nargs="+",
        action="extend",
        metavar="ARM=COST",
        help="each arm's cost, unless the log has a cost column",
    )
    add(
        "--per-round",
        "--rate",
        nargs="+",
        metavar="RATE",
        help="the budget per round; RESOURCE=RATE for each cost:RESOURCE column",
    )
    add("--total", nargs="+", metavar="SUM", help="in place of --per-round: a sum for --rounds")
    add("--rounds", type=_number, help="the rounds that --total must last")
    for flag, end in {"--min-share": "least", "--max-share": "most"}.items():
        meaning = f"the {end} of the pulls that an arm may have, such as control=0.1"
        add(flag, nargs="+", action="extend", metavar="ARM=SHARE", help=meaning)
    add("--rule", choices=("strict", "average"), help="the budget rule (default: strict)")
    add("--reserve", type=_number, help="the opening balance (default: 0)")
    add(
        "--borrow",
        action=argparse.BooleanOptionalAction,
        help="take each arm's prior from the whole log (default: where a flat one would decide)",
    )
    for flag, meaning in {
        "--minimize": "lower outcomes are better",
        "--allow-misfit": "go on though the family does not fit the log",
        "--allow-drift": "go on though arms look different because of when they were pulled",
    }.items():
        add(flag, action="store_true", default=None, help=meaning)
    return top
