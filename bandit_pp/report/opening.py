"""The sentences that open a report: which mix, what it gains, and whether that is settled."""

import math

import numpy as np
import xarray as xr

from bandit_pp.budgets.vertices import equal_shares
from bandit_pp.display import count_of, for_reading, spell_mix, with_interval
from bandit_pp.errors import ModelError, Unsupported
from bandit_pp.inference.results import Fit
from bandit_pp.problem import Bandit
from bandit_pp.stopping.decision import Decision
from bandit_pp.theory.bound import Bound
from bandit_pp.theory.complexity import sample_complexity


def _direction(minimize: bool) -> str:
    return f"where {'lower' if minimize else 'higher'} is better"


def _gain(bandit: Bandit, shares: xr.DataArray, amount: str, interval: str = "") -> str:
    within = " within the budget" * bool(bandit.budget)
    even = equal_shares(bandit.setting.units.scaled, bandit.setting.usable)
    if np.allclose(shares, even, rtol=0, atol=1e-9):
        return f"That is the same as an equal split{within}."
    return f"Its mean is {amount} better than that of an equal split{within}{interval}."


def _status(decision: Decision, shares: xr.DataArray) -> str:
    """Whether the mix with these shares is settled."""
    if decision.settled:
        claim = f"within {decision.tolerance:g} of the best" if decision.tolerance else "the best"
        return (
            f"This is settled: it is {claim}, by a rule that errs at most "
            f"{100 * decision.error:g}% of the time, however often the data is looked at."
        )
    if decision.challenger.isnull().any():
        return "This is not settled: some arm still lacks its first outcomes."
    other_leads = not np.allclose(decision.shares, shares, rtol=0, atol=1e-6)
    other = decision.shares if other_leads else decision.challenger
    doubt = f"This is not settled: {spell_mix(other.to_series())} may be better."
    if decision.more_pulls == math.inf:
        return f"{doubt} Some mixes tie so far, and only a --tolerance can end a tie."
    if other_leads or math.isnan(decision.more_pulls):
        return f"{doubt} The estimates are still too rough to say how many more pulls it needs."
    return (
        f"{doubt} If the arms are as they now appear, about "
        f"{count_of(decision.more_pulls, 'more pull')} would settle it, after the "
        f"{int(decision.pulls.sum()):,} so far."
    )


def from_data(fit: Fit, error: float, tolerance: float) -> list[str]:
    """The decision that a log supports."""
    try:
        decision = fit.decide(error, tolerance)
    except Unsupported as cause:
        shares, verb, status = fit.recommended_shares, "looks best", f"Not judged. {cause}"
    else:
        shares = decision.shares if decision.settled else fit.recommended_shares
        verb, status = (
            "is the choice" if decision.settled else "looks best",
            _status(decision, shares),
        )
    gain, low, high = with_interval(*fit.gain_over_equal_split(shares))
    mix = spell_mix(shares.to_series())
    return [
        f"For “{fit.tree.attrs['outcome']}”, {_direction(fit.bandit.minimize)}, {mix} {verb}.",
        _gain(fit.bandit, shares, gain, f" ({fit.prob:.0%} interval: {low} to {high})"),
        status,
    ]


def from_model(bound: Bound, error: float, tolerance: float) -> list[str]:
    """The best mix of a known problem, and how long an experiment must run to show it."""
    bandit, shares = bound.bandit, bound.allocation.shares
    even = equal_shares(bandit.setting.units.scaled, bandit.setting.usable)
    gain = max(float((shares.values - even) @ (bandit.gains - bandit.gains.max())), 0.0)
    try:
        pulls = sample_complexity(bandit, tolerance=tolerance).pulls(error)
    except (Unsupported, ModelError) as cause:
        length = f"The length of an experiment was not computed. {cause}"
    else:
        length = (
            f"To show that from data, with an error of {100 * error:g}%, takes "
            f"{'roughly' if tolerance else 'at least'} {count_of(pulls, 'pull')} "
            "on average."
            if pulls < math.inf
            else "No data can rule out every other mix. For a tie, give a --tolerance."
        )
    return [
        f"For the mean reward, {_direction(bandit.minimize)}, {spell_mix(shares.to_series())} "
        "is best.",
        _gain(bandit, shares, for_reading(gain, 3)),
        length,
    ]
