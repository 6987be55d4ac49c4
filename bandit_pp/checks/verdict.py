"""What a check returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bandit_pp.display import Printable

FAILS, INCONSISTENT, INCONCLUSIVE, CONSISTENT, HOLDS = WORST_FIRST = (
    "fails",
    "inconsistent",
    "inconclusive",
    "consistent",
    "holds",
)
MOST_ROWS = 4


class CheckFailed(AssertionError):
    """What ``require`` raises."""


@dataclass(frozen=True)
class Finding:
    """A check's result for one subject: a policy, an arm or the problem."""

    subject: str
    verdict: str
    evidence: str
    """One sentence."""
    numbers: Mapping[str, Any] = field(default_factory=dict)
    """What the verdict rests on. Names that end in ``low`` and ``high`` bound an interval."""
    window: tuple[int, int] | None = None
    """The first and last round examined; ``None`` for a result that needs no simulation."""


def worst(findings: Iterable[Finding]) -> Finding:
    """The first of the least favourable findings."""
    return min(findings, key=lambda finding: WORST_FIRST.index(finding.verdict))


def _grouped(findings: Iterable[Finding], key: Callable[[Finding], str]) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return list(groups.values())


def _require(verdicts: Iterable["Verdict"], conclusive: bool) -> None:
    refused = WORST_FIRST[: 3 if conclusive else 2]
    lines = [
        f"{each.check}, {subject}: {verdict}. {evidence}"
        for each in verdicts
        for subject, verdict, evidence in each.rows()
        if verdict in refused
    ]
    if lines:
        raise CheckFailed("\n".join(lines))


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Printable):
    """The findings of one check. The worst gives its verdict, evidence, numbers and window.

    >>> coin = bp.families.Bernoulli()
    >>> result = bp.checks.allocation_optimal(bp.Bandit([coin.at(p=0.3), coin.at(p=0.6)]))
    >>> result.require().verdict, result.numbers["duality gap"]
    ('holds', 0.0)
    """

    check: str
    findings: tuple[Finding, ...]

    verdict = property(lambda self: worst(self.findings).verdict)
    evidence = property(lambda self: worst(self.findings).evidence)
    numbers = property(lambda self: worst(self.findings).numbers)
    window = property(lambda self: worst(self.findings).window)

    def require(self, *, conclusive: bool = False) -> "Verdict":
        """Raise on "fails" or "inconsistent", and with ``conclusive`` on "inconclusive" too."""
        __tracebackhide__ = True
        _require([self], conclusive)
        return self

    def __bool__(self) -> bool:
        """Whether ``require()`` passes, so that a bare ``assert`` cannot hide a failure."""
        return self.verdict not in (FAILS, INCONSISTENT)

    def rows(self) -> list[tuple[str, str, str]]:
        """Subject, verdict and evidence for each subject; with many, for each verdict."""
        groups = [[worst(each)] for each in _grouped(self.findings, lambda f: f.subject)]
        if len(groups) > MOST_ROWS:
            groups = _grouped((each[0] for each in groups), lambda f: f.verdict)
        return [
            (first.subject + f" and {len(rest)} more" * bool(rest), first.verdict, first.evidence)
            for first, *rest in groups
        ]

    def headline(self) -> str:
        lines = (f"  {subject}: {evidence}" for subject, _, evidence in self.rows())
        return "\n".join([f"{self.check}: {self.verdict}", *lines])

    def to_frame(self) -> pd.DataFrame:
        rows = [
            {"verdict": f.verdict, **f.numbers}
            | ({"from": f.window[0], "to": f.window[1]} if f.window else {})
            for f in self.findings
        ]
        return pd.DataFrame(rows, pd.Index([f.subject for f in self.findings], name="subject"))


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Printable):
    """Several checks' verdicts. Iterate over them, or pick one by name.

    >>> coin = bp.families.Bernoulli()
    >>> bp.checks.run_all(bp.Bandit([coin.at(p=0.3)]))["allocation_optimal"].verdict
    'holds'
    """

    verdicts: tuple[Verdict, ...]

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self.verdicts)

    def __len__(self) -> int:
        return len(self.verdicts)

    def __bool__(self) -> bool:
        return all(self.verdicts)

    def __getitem__(self, check: str) -> Verdict:
        return {each.check: each for each in self}[check]

    def require(self, *, conclusive: bool = False) -> "Verdicts":
        """Raise if any verdict would, naming them all."""
        __tracebackhide__ = True
        _require(self, conclusive)
        return self

    def headline(self) -> str:
        found = [each.verdict for each in self]
        counts = (f"{name}: {found.count(name)}" for name in WORST_FIRST if name in found)
        return f"{len(self)} checks ({', '.join(counts)})"

    def to_frame(self) -> pd.DataFrame:
        rows = [(each.check, *row) for each in self for row in each.rows()]
        columns = ["check", "subject", "verdict", "evidence"]
        return pd.DataFrame(rows, columns=columns).set_index("check")

    def __repr__(self) -> str:  # Sentences read better as lines than as a padded column.
        rows = [(each.check, *row) for each in self for row in each.rows()]
        width = max(len(row[0]) for row in rows)
        lines = (
            f"{check:{width}}  {verdict:12}  {who}: {why}" for check, who, verdict, why in rows
        )
        return "\n".join([self.headline(), *lines])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return super()._repr_html_()
