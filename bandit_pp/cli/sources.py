"""Turn the command's source file into a problem."""

import argparse
import re
import runpy
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

from bandit_pp import families
from bandit_pp.cli.arguments import BUILT_IN, CHOICES, COLUMNS, READING
from bandit_pp.errors import InputError
from bandit_pp.families.declaration import Declaration
from bandit_pp.inference.results import Fit
from bandit_pp.problem import Budget


def load(path: Path, name: str, kind: Any) -> dict[str, Any]:
    """Run a Python file that must define ``name``, and return all that it defines."""
    if not path.is_file():
        raise InputError(f"{path} is no file. Give a Python file that defines `{name}`.")
    sys.path.insert(0, str(path.resolve().parent))  # As when Python runs the file itself.
    try:
        defined = runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        what = (
            str(error)
            if isinstance(error, InputError)
            else f"{type(error).__name__}: {error}. Correct the file."
        )
        raise InputError(f"{where}: {what}") from None
    if not isinstance(defined.get(name), kind):
        found = (
            f"defines `{name}` as a {type(defined[name]).__name__}"
            if name in defined
            else f"does not define `{name}`"
        )
        wanted = "bp.Bandit(...)" if name == "bandit" else "a family"
        raise InputError(f"{path} {found}. Set {name} to {wanted}.")
    return defined


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} has {text!r}. Give a number there.") from None


def _pairs(option: str, items: list[str]) -> dict[str, str]:
    """Read NAME=VALUE items, apart or joined by commas."""
    pairs: dict[str, str] = {}
    for item in items:
        for part in re.split(r"(?<=[\d.]),(?=[^,]*=)", item) if item.count("=") > 1 else [item]:
            name, _, value = (text.strip() for text in part.rpartition("="))
            if not name or name in pairs:
                raise InputError(f"{option} has {part!r}. Give NAME=VALUE, once for each name.")
            pairs[name] = value
    return pairs


def _family(options: argparse.Namespace, rewards: Any) -> families.Family:
    known: dict[str, Any] = {}
    for name, text in _pairs("--known", options.known or []).items():
        numbers = [_number("--known", part) for part in text.strip("[]").split(",")]
        known[name] = numbers if len(numbers) > 1 else numbers[0]
    if options.family is None and not rewards.isin([0, 1]).all():
        raise InputError(
            f"The rewards are not all 0 or 1. Give --family, one of {', '.join(BUILT_IN)}."
        )
    file, _, name = (options.family or "bernoulli").rpartition(":")
    if file:
        family = load(Path(file), name, families.Family | Declaration)[name]
    elif (key := re.sub(r"[-_ ]", "", name.lower())) in BUILT_IN:
        family = getattr(families, BUILT_IN[key])
        if family is families.Bounded and not {"low", "high"} <= known.keys():
            raise InputError("--family bounded needs its limits. Give --known low=... high=...")
        if "values" in family.parameters:
            known.setdefault("values", sorted(rewards.unique()))
    else:
        raise InputError(
            f"--family is {name!r}. Give one of {', '.join(BUILT_IN)}, or FILE.py:NAME."
        )
    allowed = () if isinstance(family, families.Family) else getattr(family, "parameters", known)
    takes_order = family is families.ARMA
    if strange := [
        k for k in known if (k not in allowed or k == "law") and not (takes_order and k == "order")
    ]:
        raise InputError(f"--known has {strange[0]!r}, which {name} does not take. Leave it out.")
    return family(**known) if callable(family) else family


def _numbers(option: str, items: list[str] | None) -> dict[str, float]:
    return {name: _number(option, text) for name, text in _pairs(option, items or []).items()}


def _amount(option: str, items: list[str] | None) -> Any:
    """Read one number, or a number for each resource."""
    if items and len(items) == 1 and "=" not in items[0]:
        return _number(option, items[0])
    return _numbers(option, items) or None


def _budget(options: argparse.Namespace, logged: dict[str, Any]) -> Budget | None:
    rate, total = _amount("--per-round", options.per_round), _amount("--total", options.total)
    least, most = (
        _numbers("--min-share", options.min_share),
        _numbers("--max-share", options.max_share),
    )
    if (total is None) != (options.rounds is None) or None not in (rate, total):
        raise InputError("Give either --per-round, or both --total and --rounds.")
    if rate is None and total is None:
        if any(
            (options.costs, options.cost, options.spend, options.rule, options.reserve is not None)
        ):
            raise InputError("A budget needs a rate. Give --per-round, or --total and --rounds.")
        return Budget(min_share=least, max_share=most) if least or most else None
    if not (costs := _numbers("--costs", options.costs) or logged):
        raise InputError(
            "A budget needs costs. Give --costs ARM=COST ..., --cost COLUMN or --spend COLUMN."
        )
    return Budget(
        costs,
        rate,
        total=total,
        rounds=options.rounds,
        min_share=least,
        max_share=most,
        rule=options.rule or "strict",
        reserve=options.reserve or 0,
    )


def fit_log(options: argparse.Namespace) -> Fit:
    """Read the source as a log, and fit it."""
    from bandit_pp.inference.arguments import costs_in
    from bandit_pp.inference.fitting import fit
    from bandit_pp.logs.reading import read_log

    def given(*names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(options, name)) is not None}

    with warnings.catch_warnings(action="ignore"):  # The fit itself reports dropped rows.
        log = read_log(options.source, **given(*COLUMNS, *READING))
    family, budget = _family(options, log["reward"]), _budget(options, costs_in(log))
    return fit(log, family, budget, seed=options.seed, **given(*CHOICES))
