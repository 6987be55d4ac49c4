"""Fit each arm's family to a log, check that it fits, and compute the bound at each draw."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bandit_pp import validation
from bandit_pp.errors import InputError
from bandit_pp.execution import provenance
from bandit_pp.execution.run import require_memory
from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.results import CHAINS
from bandit_pp.families.samples import Sample
from bandit_pp.inference.adequacy import Adequacy
from bandit_pp.inference.arguments import setting_of
from bandit_pp.inference.borrowing import Borrowing, can_borrow
from bandit_pp.inference.posteriors import FittedArm, fit_arm
from bandit_pp.inference.results import Fit
from bandit_pp.inference.scrutiny import Scrutiny
from bandit_pp.inference.tree import fit_groups
from bandit_pp.logs.reading import outcome_name, read_log
from bandit_pp.logs.samples import split, with_arms_of
from bandit_pp.problem import Bandit, Budget, Setting
from bandit_pp.theory.batch import bounds


def fit(
    log: Any,
    family: Family | Mapping[str, Family] | Setting,
    budget: Budget | None = None,
    *,
    per_round: Any = None,
    minimize: bool | None = None,
    borrow: bool | None = None,
    allow_misfit: bool = False,
    allow_drift: bool = False,
    draws: int = 4000,
    searched_draws: int = 200,
    prob: float = 0.95,
    seed: int | None = None,
) -> Fit:
    """Fit a family to each arm of a log, and find the posterior of the best mix and of M.

    The prior is that of the family's PyMC model. Most built-in families and finite candidates have
    exact posteriors. Any other is sampled by the learner that policies use, or failing that by
    PyMC, and a sample that fails its diagnostics is refused.

    Parameters
    ----------
    log
        A DataFrame or a path, as :func:`read_log` takes them.
    family
        One family for all arms, families by arm name, a joint family, or a whole :class:`Setting`.
    budget
        The budget, with its costs by arm name.
    per_round
        In place of a budget, the rate for the costs in the log.
    minimize
        Whether lower rewards are better. By default they are not.
    borrow
        Whether arms take their prior from the whole log, in place of a built-in's flat one. By
        default they do if the flat one would recommend an arm for having been tried less.
    allow_misfit, allow_drift
        Go on where ``errors.Misfit`` would be raised: for a family that does not fit the rewards,
        and for arms that look different because of when they were pulled.
    draws
        Posterior draws, rounded up to four equal chains.
    searched_draws
        Where K needs a search, it and M are computed for this many of the draws, and NaN elsewhere.
        The same holds if many draws give a degenerate program on over 25 arms.
    prob
        The probability of the reported intervals.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"arm": ["a", "b"], "successes": [30, 60], "count": [100, 100]})
    >>> bp.fit(log, bp.families.Bernoulli(), seed=1).recommended_shares.values
    array([0., 1.])
    """
    size = -(-validation.count("draws", draws, 100) // CHAINS) * CHAINS
    searched = validation.count("searched_draws", searched_draws)
    prob, seed = validation.number("prob", prob, 0, 1, closed=False), validation.seed(seed)
    borrow = borrow if borrow is None else validation.flag("borrow", borrow)
    allowed = (
        validation.flag("allow_misfit", allow_misfit),
        validation.flag("allow_drift", allow_drift),
    )
    log = read_log(log)
    outcome = outcome_name(log)
    whole = family.model.joint if isinstance(family, Setting) else family
    if getattr(whole, "arms", ()):
        log = with_arms_of(log, whole.arms)  # type: ignore[union-attr]
    setting = setting_of(log, family, budget, per_round, minimize)
    if borrow and not can_borrow(setting):
        raise InputError(
            "borrow is True, but it serves several arms of one built-in family of independent "
            "rewards, with no prior= and no candidates. Leave it out."
        )
    require_memory(120 * size * len(setting.names), "Ask for fewer draws.")
    families = dict(zip(map(str, setting.names), setting.families, strict=True))
    samples = split(log, families)
    scrutiny = Scrutiny(log, setting, *allowed, np.random.default_rng(seed))
    scrutiny.check_drift()
    streams = dict(zip(families, np.random.default_rng(seed).spawn(len(families)), strict=True))

    def fitted(name: str, seen: Sample | None = None) -> FittedArm:
        return fit_arm(families[name], samples[name], size, setting.sign, streams[name], seen)

    if setting.model.joint:
        arms = alone = _all_together(setting, samples, size, np.random.default_rng(seed))
    else:
        arms = alone = _each_alone(fitted, setting, borrow)
    tried = {name: arm for name, arm in alone.items() if arm.sample.size}
    adequacy, borrowed = scrutiny.check_families(tried), 0.0
    if borrow is not False and can_borrow(setting):
        borrowing = Borrowing(setting, [samples[name] for name in families])
        if not borrowing.pulls.any():
            scrutiny.notes += _on_constant_rewards(list(samples.values()))
        if borrow or borrowing.changes([each.estimate for each in alone.values()]):
            enlarged, borrowed = borrowing.enlarged(), float(borrowing.pulls.max())
            arms = {name: fitted(name, enlarged[name]) for name in families}
    if borrowed:
        scrutiny.notes.append(
            f"In place of a flat prior, each arm borrows up to {borrowed:,.1f} pulls' worth of the "
            "whole log, so that no arm gains by having been tried less."
        )
    tree = _tree(setting, arms, adequacy, size, searched)
    tree.attrs.update(provenance("fit", setting=setting.describe(), seed=seed, borrowed=borrowed))
    tree.attrs["outcome"] = outcome
    centres = {name: each.centre for name, each in arms.items()}
    bandit = Bandit(centres, setting.budget, minimize=setting.minimize)
    return Fit(tree, bandit, prob, tuple(scrutiny.notes), arms, arms | alone)


def _all_together(
    setting: Setting, samples: Mapping[str, Sample], size: int, rng: np.random.Generator
) -> dict[str, FittedArm]:
    """Fit a joint model, which also gives a posterior for arms that are missing from the log."""
    from bandit_pp.inference.joint import joint_posterior

    joint, names = setting.model.joint, list(map(str, setting.names))
    by_arm = [samples.get(name, Sample(name, np.empty(0), None)) for name in names]
    posterior = joint_posterior(joint, by_arm, size, rng)
    centre = joint.at(**posterior.centre).values
    means, errors = setting.model.means([{**centre, **posterior.draws}], size)
    arms = {}
    for place, (name, view) in enumerate(zip(names, joint.by_arm, strict=True)):
        arms[name] = FittedArm(view, by_arm[place], posterior, size, setting.sign)
        vars(arms[name]).update(
            centre=Arm(view, centre), means_and_errors=(means[:, place], errors[:, place])
        )
    return arms


def _each_alone(
    fitted: Callable[[str], FittedArm], setting: Setting, borrow: bool | None
) -> dict[str, FittedArm]:
    """Fit each arm to its own pulls. An arm with too few is left out, if it may borrow."""
    arms = {}
    for name in map(str, setting.names):
        try:
            arms[name] = fitted(name)
        except InputError as error:
            if not can_borrow(setting):
                raise
            if not borrow:
                raise type(error)(
                    f"{error} Or let it borrow from the other arms: borrow=True (--borrow)."
                ) from None
    return arms


def _on_constant_rewards(samples: list[Sample]) -> list[str]:
    if any((each.values != samples[0].values[0]).any() for each in samples):
        return []
    return ["Every reward is the same, so only the prior and the numbers of pulls rank the arms."]


def _tree(
    setting: Setting, arms: Mapping[str, FittedArm], adequacy: Adequacy, size: int, searched: int
) -> xr.DataTree:
    net = (setting.units.net / setting.units.per_one)[None]
    means = np.stack([each.means_and_errors for each in arms.values()], axis=-1)
    bound = bounds(
        setting.model, [each.batch for each in arms.values()], net, size, searched, means
    )
    groups = fit_groups(setting, arms, bound)
    if adequacy.comparisons:
        groups["predictive_check"] = adequacy.to_dataset()
    return xr.DataTree.from_dict(groups)
