"""The sentences that open a report: which mix, what it gains, and whether that is settled."""

import math

from bandit_pp.budgets.vertices import equal_shares
from bandit_pp.display import figure, spell_mix, two_digits, with_interval
from bandit_pp.errors import Unsupported
from bandit_pp.inference.results import Fit
from bandit_pp.stopping.decision import Decision
from bandit_pp.theory.bound import Bound
from bandit_pp.theory.complexity import sample_complexity


def _direction(minimize: bool) -> str:
    return f"where {'lower' if minimize else 'higher'} is better"


def _status(decision: Decision) -> str:
    if decision.settled:
        claim = f"within {decision.tolerance:g} of the best" if decision.tolerance else "the best"
        return (
            f"This is settled: it is {claim}, by a rule that errs at most "
            f"{100 * decision.error:g}% of the time, however often the data is looked at."
        )
    if decision.challenger.isnull().any():
        return "This is not settled: some arm still lacks its first outcomes."
    doubt = f"This is not settled: {spell_mix(decision.challenger.to_series())} may be better"
    if not math.isfinite(decision.more_pulls):
        return f"{doubt}. Some mixes tie so far, and only a --tolerance can end a tie."
    return (
        f"{doubt}. If the arms are as they now appear, about {two_digits(decision.more_pulls)} "
        f"more pulls would settle it, after the {int(decision.pulls.sum()):,} so far."
    )


def from_data(fit: Fit, error: float, tolerance: float) -> list[str]:
    """The decision that a log supports."""
    try:
        decision = fit.decide(error, tolerance)
    except Unsupported as cause:
        shares, verb, status = fit.recommended_shares, "looks best", f"Not judged. {cause}"
    else:
        shares = decision.shares if decision.settled else fit.recommended_shares
        verb, status = "is the choice" if decision.settled else "looks best", _status(decision)
    gain, low, high = with_interval(*fit.gain_over_equal_split(shares))
    mix, within = spell_mix(shares.to_series()), " within the budget" * bool(fit.bandit.budget)
    return [
        f"For “{fit.tree.attrs['outcome']}”, {_direction(fit.bandit.minimize)}, {mix} {verb}.",
        f"Its mean is {gain} better than that of an equal split{within} ({fit.prob:.0%} interval: "
        f"{low} to {high}).",
        status,
    ]


def from_model(bound: Bound, error: float, tolerance: float) -> list[str]:
    """The best mix of a known problem, and how long an experiment must run to show it."""
    bandit, shares = bound.bandit, bound.allocation.shares
    even = equal_shares(bandit.setting.units.scaled, bandit.setting.usable)
    gain = max(float((shares.values - even) @ (bandit.gains - bandit.gains.max())), 0.0)
    try:
        pulls = sample_complexity(bandit, tolerance=tolerance).pulls(error)
    except Unsupported as cause:
        length = f"The length of an experiment was not computed. {cause}"
    else:
        length = (
            f"To show that from data, with an error of {100 * error:g}%, takes "
            f"{'roughly' if tolerance else 'at least'} {two_digits(math.ceil(pulls))} pulls "
            "on average."
            if pulls < math.inf
            else "No data can rule out every other mix. For a tie, give a --tolerance."
        )
    return [
        f"For the mean reward, {_direction(bandit.minimize)}, {spell_mix(shares.to_series())} "
        "is best.",
        f"Its mean is {figure(gain, 3)} better than that of an equal split"
        f"{' within the budget' * bool(bandit.budget)}.",
        length,
    ]
