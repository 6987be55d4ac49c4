"""Refuse a fit that would mislead, and note what a reader should know about an accepted fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd
from numpy.random import Generator

from bandit_pp.errors import Misfit
from bandit_pp.families.results import Posterior
from bandit_pp.inference.adequacy import Adequacy, check_adequacy
from bandit_pp.inference.alternatives import remedy
from bandit_pp.inference.drift import Periods
from bandit_pp.inference.posteriors import FittedArm
from bandit_pp.learners.general.belief import best_fit
from bandit_pp.logs.reading import dropped
from bandit_pp.problem import Setting


def _has_true_order(log: pd.DataFrame) -> bool:
    """Whether the times give the order of nearly all of each arm's pulls."""
    if "count" in log and (log["count"] > 1).any():
        return False
    return bool(log.head(100_000).duplicated(["arm", "time"]).mean() < 0.1)


def _without_prior(arm: FittedArm) -> FittedArm:
    """The arm at its maximum-likelihood estimate, if the user chose the prior."""
    if arm.family.has_default_prior or arm.family.members or not arm.family.unknown:
        return arm
    model = arm.family.from_model()
    point = best_fit(model.belief(("estimate",)), *arm.sample.weighted(model))  # type: ignore[arg-type]
    if point is None:
        return arm
    best = model.coordinates.member(arm.centre.values, point)  # type: ignore[attr-defined]
    fixed = {name: best[name] for name in arm.family.unknown}
    return replace(arm, posterior=Posterior({}, arm.posterior.centre, batch=fixed))


@dataclass
class Scrutiny:
    """The checks of one log. ``notes`` collects the findings that do not refuse the fit."""

    log: pd.DataFrame
    setting: Setting
    allow_misfit: bool
    allow_drift: bool
    rng: Generator

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self._periods: Periods | None = None
        if rows := dropped(self.log):
            by_arm = ", ".join(f"{count:,} of {name!r}" for name, count in list(rows.items())[:20])
            self.notes.append(
                f"{sum(rows.values()):,} rows with no outcome were left out: {by_arm}."
            )

    def check_drift(self) -> None:
        """Compare the arms within periods, if the log has times."""
        families = self.setting.families
        if "time" not in self.log or any(each.reward != "observation" for each in families):
            return
        self._periods = Periods(
            self.log, self.setting.sign, any(each.dependent for each in families)
        )
        self.notes += filter(None, [self._periods.isolation])
        if (drift := self._periods.drift) and not self.allow_drift:
            raise Misfit(
                f"{drift}. Fit a stretch of time in which the arms' shares were steady, or pass "
                "allow_drift=True (--allow-drift) to pool the periods all the same."
            )
        if drift:
            self.notes.append(
                f"{drift}. This fit pools the periods, as asked, so its comparison is biased."
            )

    def check_families(self, arms: Mapping[str, FittedArm]) -> Adequacy:
        """Compare each arm with its fitted family, and then the periods with each other.

        A change over time that all arms share, such as a trend, cancels when they are compared. So
        serial dependence is checked only if the arms' differences vary between periods, or if the
        arms share too few periods to tell.
        """
        periods = None if self.allow_drift else self._periods
        timed = bool(
            periods and (periods.is_unsteady or not periods.overlap) and _has_true_order(self.log)
        )
        adequacy = check_adequacy(arms, timed, self.rng)
        if adequacy.unchecked:
            family = arms[adequacy.unchecked[0]].family
            self.notes.append(f"{family} cannot be sampled, so its fit to the log was not checked.")
        if adequacy.misfit:
            self._judge_misfit(adequacy, arms, timed)
        elif (
            self._periods
            and self._periods.is_unsteady
            and not any(arm.family.dependent for arm in arms.values())
        ):
            if self._periods.is_overconfident and not self.allow_drift:
                raise Misfit(
                    f"{self._periods.unsteadiness}. Give each arm's mean in each period as one "
                    "reward, and fit Normal(). Or pass allow_drift=True (--allow-drift) to pool "
                    "the periods all the same."
                )
            self.notes.append(f"{self._periods.unsteadiness}.")
        return adequacy

    def _judge_misfit(self, adequacy: Adequacy, arms: Mapping[str, FittedArm], timed: bool) -> None:
        family = arms[adequacy.culprits[0]].family
        alike = {name: arm for name, arm in arms.items() if arm.family == family}
        if family.joint:
            family = family.joint
        if not (family.has_default_prior or family.members or family.arms or self.allow_misfit):
            freed = {name: _without_prior(arm) for name, arm in arms.items()}
            if not check_adequacy(freed, timed, self.rng).misfit:
                self.notes.append(
                    f"The prior of {family} is at odds with the log, and outweighs it. "
                    f"{adequacy.misfit}. Widen the prior, unless it rests on other data."
                )
                return
        fault = f"{family} does not fit the log, so its intervals would mislead. {adequacy.misfit}."
        if self.allow_misfit:
            self.notes.append(f"{fault} It was fitted all the same, as asked.")
            return
        if family.arms:
            raise Misfit(
                f"{fault} Change the model's curve, law or priors, or fit the arms apart. To "
                "keep it all the same, pass allow_misfit=True (--allow-misfit)."
            )
        order = dict.fromkeys([*filter(alike.__contains__, adequacy.culprits), *alike])
        advice = remedy(
            {name: alike[name].sample for name in order},
            family,
            timed or family.dependent,
            self.rng,
        )
        only = f"For the arms {list(alike)[:20]} alone: " * (len(alike) < len(arms))
        raise Misfit(
            f"{fault} {only}{advice}. To keep {family} all the same, pass "
            "allow_misfit=True (--allow-misfit)."
        )
