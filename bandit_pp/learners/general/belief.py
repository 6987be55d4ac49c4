"""The general learner as a :class:`Belief`. It fits nothing until a result is asked for."""

import functools
from collections.abc import Callable, Collection

import numpy as np

from bandit_pp.compiled.arrays import fill, weighted_quantile
from bandit_pp.compiled.buffers import Buffer, clear, entries
from bandit_pp.compiled.compiler import inline, internal, kernel
from bandit_pp.compiled.random import Stream
from bandit_pp.compiled.structs import Matrix, Vector, vectors, zeros
from bandit_pp.learners.belief import HUGE, Belief
from bandit_pp.learners.general import bounds, posterior, profile
from bandit_pp.learners.general.data import add, forget, pending
from bandit_pp.learners.general.evidence import log_prior_at, shortfall
from bandit_pp.learners.general.likelihood import Data, Likelihood
from bandit_pp.learners.general.modes import add_start, new_modes
from bandit_pp.learners.general.objective import LIKELIHOOD, POSTERIOR
from bandit_pp.learners.general.posterior import (
    Pool,
    mean_of_member,
    members_of,
    pick_member,
    reweigh,
)
from bandit_pp.learners.general.probes import Probes, follow, new_probes
from bandit_pp.learners.general.profile import Profile
from bandit_pp.learners.general.profile_search import new_profile
from bandit_pp.learners.general.search import new_search
from bandit_pp.learners.general.summary import new_summariser
from bandit_pp.learners.learner import NO_LIKELIHOOD, NO_MEAN, NO_POSTERIOR
from bandit_pp.learners.marginal import prior_spreads

# A pool is replaced by a larger one after this many draws per member; sooner with little data.
_DRAWS_PER_MEMBER = 6
_LARGEST_POOL, _POOL_FOR_QUANTILES = 4096, 1024


class General(Belief):
    """A belief about continuous parameters."""

    data: Data
    profile: Profile
    pool: Pool
    estimated: int  # The number of observations that the estimate reflects.
    pooled: int  # The number that the pool reflects.
    draws: int  # Draws from the current pool.
    idle_draws: int  # Draws since the last observation.

    shortfall: float  # The maximum log-likelihood minus the log marginal likelihood.
    marginal_pulls: int  # The number of observations when that was computed.
    spreads: Vector  # Of the prior.
    log_weights: Vector


@internal
def _reset(belief: General) -> None:
    forget(belief.data)
    for probes in (belief.profile.probes, belief.pool.probes):
        probes.epoch, probes.modes.size = -1, 0
        fill(probes.modes.cover, 0.0)
    belief.profile.depth = 0.0
    belief.estimated = belief.pooled = belief.draws = belief.idle_draws = belief.marginal_pulls = 0
    belief.profile.probes.modes.search.guarded = 0
    clear(belief.pool.members)
    clear(belief.pool.weights)


@internal
def _learn(belief: General, observation: float) -> None:
    add(belief.data, observation, 1.0)


@inline
def _fail(belief: General, failure: int) -> None:
    belief.failure = failure
    raise ArithmeticError("An arm's likelihood cannot be computed.")


@internal
def _refit(belief: General, probes: Probes) -> None:
    likelihood = belief.data.likelihood
    likelihood.centre = belief.sign * belief.mean
    likelihood.spread = np.sqrt(belief.squares / belief.pulls)
    probes.refit()
    if not probes.modes.size:
        _fail(belief, NO_LIKELIHOOD)


@inline
def _level_factor(belief: General) -> float:
    """The factor on confidence levels: n / (n - 2), as for a normal with a fitted spread.

    The factor is infinite for the first observations, which some member may fit exactly.
    """
    data, size = belief.data, len(belief.pool.slopes)
    count = data.continuous
    if data.likelihood.dependent and belief.pulls <= min(2 * size, 6):
        return np.inf
    if data.likelihood.discrete or size == 1 or not count:
        return 1.0
    if count <= 2 and data.smallest == data.largest:
        return np.inf
    return count / max(count - 2.0, count / 3.0)


@internal
def _refit_profile(belief: General) -> None:
    probes = belief.profile.probes
    _refit(belief, probes)
    if np.isnan(probes.mean):
        probes.modes.search.guarded, probes.modes.size = 1, 0
        probes.refit()
        probes.modes.search.guarded = 0
        if not probes.modes.size:
            _fail(belief, NO_MEAN)
    profile.clear(belief.profile)
    belief.level_factor = _level_factor(belief)
    belief.estimate = min(max(probes.estimate, -HUGE), HUGE)


@inline
def _refresh(belief: General) -> None:
    if belief.estimated != belief.pulls:
        probes = belief.profile.probes
        if follow(probes):
            belief.estimate = min(max(probes.estimate, -HUGE), HUGE)
        else:
            _refit_profile(belief)
        belief.estimated = belief.pulls


@inline
def _catch_up(belief: General) -> None:
    _refresh(belief)
    if belief.profile.probes.epoch != belief.data.epoch:  # A draw has absorbed the pending data.
        _refit_profile(belief)


@inline
def _must_ask_again(belief: General, answer: float) -> bool:
    """Refit, and return True, if the answer is NaN or the search has found a higher peak."""
    modes = belief.profile.probes.modes
    surpassed, modes.search.surplus = modes.search.surplus > 0.01, 0.0
    if surpassed:
        add_start(modes, modes.search.likelier)
    if surpassed or np.isnan(answer):
        _refit_profile(belief)
    return surpassed or np.isnan(answer)


def _with_refits(read: Callable[[Profile, float], float]) -> Callable[[General, float], float]:
    """Wrap ``bounds.upper`` or ``bounds.divergence`` in a method that refits when needed."""

    @internal
    def ask(belief: General, question: float) -> float:
        _catch_up(belief)
        answer, tries = read(belief.profile, question), 0
        while tries < 2 and _must_ask_again(belief, answer):
            answer, tries = read(belief.profile, question), tries + 1
        belief.profile.probes.modes.search.surplus = 0.0
        return answer

    return ask


_upper, _divergence = _with_refits(bounds.upper), _with_refits(bounds.divergence)


@internal
def _renew(belief: General, stream: Stream, count: int) -> None:
    probes = belief.pool.probes
    if probes.epoch != belief.data.epoch or belief.data.absorbed != belief.data.values.size:
        _refit(belief, probes)
    belief.pool.renew(stream, count)
    belief.draws = 0


@internal
def _update_pool(belief: General, stream: Stream, least: int) -> None:
    pool = belief.pool
    if belief.pooled != belief.pulls or pool.probes.epoch != belief.data.epoch:
        if follow(pool.probes):
            reweigh(pool)
        else:  # Expect as many draws before the next observation as before this one.
            _renew(belief, stream, min(max(belief.idle_draws // 12, least), _LARGEST_POOL))
        belief.pooled, belief.idle_draws = belief.pulls, 0
    elif belief.draws > min(1 + belief.pulls // 2, _DRAWS_PER_MEMBER) * pool.weights.size:
        _renew(belief, stream, min(max(belief.idle_draws // 2, pool.weights.size), _LARGEST_POOL))


@inline
def _without_posterior(belief: General) -> float:
    """Fail, unless all observations are equal: then return a huge mean, to get another pull.

    A single value on the edge of the support can leave the posterior improper.
    """
    if belief.data.smallest != belief.data.largest:
        _fail(belief, NO_POSTERIOR)
    return HUGE


@internal
def _draw(belief: General, stream: Stream) -> float:
    _update_pool(belief, stream, 48 * (1 + len(belief.pool.slopes)))
    belief.draws += 1
    belief.idle_draws += 1
    member = pick_member(belief.pool, stream)
    return mean_of_member(belief.pool, member) if member >= 0 else _without_posterior(belief)


@internal
def _quantile(belief: General, chance: float) -> float:
    pool = belief.pool
    _update_pool(belief, pool.probes.modes.stream, _POOL_FOR_QUANTILES)
    if pool.weights.size < _POOL_FOR_QUANTILES:  # A draw has made a smaller one.
        _renew(belief, pool.probes.modes.stream, _POOL_FOR_QUANTILES)
    if pick_member(pool, pool.probes.modes.stream) < 0:
        return _without_posterior(belief)
    for member in range(pool.weights.size):
        mean_of_member(pool, member)
    means = members_of(pool)[:, len(pool.slopes) + posterior.MEAN]
    return weighted_quantile(means, entries(pool.weights), chance)


@internal
def _evidence(belief: General, mean: float) -> float:
    if belief.pulls > (1.0 if belief.exact else 1.1) * belief.marginal_pulls:
        if belief.profile.probes.epoch != belief.data.epoch or len(pending(belief.data)):
            _refit_profile(belief)
        pool, peak = belief.pool, belief.profile.probes.modes.points[0]
        _renew(belief, pool.probes.modes.stream, 48 * (1 + len(peak)))
        belief.shortfall = shortfall(pool, peak, belief.spreads, belief.log_weights)
        belief.marginal_pulls = belief.pulls
    if belief.shortfall == np.inf or mean == -np.inf:
        return -belief.shortfall
    lost = belief.divergence(mean)
    return (lost if lost == lost else 0.0) - belief.shortfall


@kernel
def learn_sample(belief: General, values: Vector, counts: Vector) -> None:
    """Forget all data, and learn from distinct values and their counts."""
    _reset(belief)
    weight = mean = squares = 0.0
    for i in range(len(values)):
        if counts[i]:
            distance, weight = values[i] - mean, weight + counts[i]
            mean += distance * counts[i] / weight
            squares += distance * counts[i] * (values[i] - mean)
            add(belief.data, values[i], counts[i])
    belief.failure, belief.pulls = 0, np.rint(weight)
    belief.mean, belief.squares = belief.sign * mean, squares


@kernel
def divergence_for_gap(belief: General, gap: float) -> float:
    """The drop in log-likelihood needed to raise the mean by ``gap``, to high precision."""
    belief.refresh()
    mean = belief.estimate + gap
    drop = belief.divergence(mean)
    for _ in range(3 if 0.0 < drop < np.inf else 0):
        belief.profile.count = 0
        belief.profile.solve(np.sqrt(2.0 * drop))
        before, drop = drop, belief.divergence(mean)
        if not abs(drop - before) > 1e-7 * drop:
            break
    return drop


@kernel
def draw_members(belief: General, stream: Stream, count: int, out: Matrix) -> None:
    """Write the coordinates of posterior draws, taken from a new pool of ``count`` members."""
    _renew(belief, stream, count)
    size = len(belief.pool.slopes)
    for row in out:
        member = pick_member(belief.pool, stream)
        if member < 0:
            _fail(belief, NO_POSTERIOR)
        for k in range(size):
            row[k] = members_of(belief.pool)[member, k]


@kernel
def _estimate_now(belief: General) -> None:
    belief.refresh()


def best_fit(belief: General, values: Vector, counts: Vector) -> Vector | None:
    """The coordinates of the maximum-likelihood estimate; None if the sample is impossible."""
    learn_sample(belief, values, counts)
    try:
        _estimate_now(belief)
    except ArithmeticError:
        return None
    return belief.profile.probes.modes.points[0].copy()


def general_belief(
    likelihood: Likelihood, statistics: int, edges: int, needs: Collection[str], first_pulls: int
) -> General:
    """A new belief, for a likelihood with the given numbers of statistics and edges."""
    buffers = {name: Buffer() for name in ("values", "table", "points")}
    data = Data(likelihood=likelihood, **buffers, **vectors(statistics, "totals", "statistics"))
    search, summariser = new_search(data, edges), new_summariser(edges)
    fitted, sampled = (
        new_probes(new_modes(search, summariser, goal)) for goal in (LIKELIHOOD, POSTERIOR)
    )
    methods = {"upper": _upper, "divergence": _divergence, "draw": _draw, "quantile": _quantile}
    methods["evidence"], size = _evidence, len(likelihood.start)
    belief = General(
        data=data,
        profile=new_profile(fitted, "upper" in needs or "divergence" in needs),
        pool=posterior.new_pool(sampled, "draw" in needs or "evidence" in needs),
        sign=likelihood.sign,
        first_pulls=first_pulls,
        reset=_reset,
        learn=_learn,
        refresh=_refresh,
        **{name: method for name, method in methods.items() if name in needs},
    )
    if "evidence" in needs:
        log_prior = functools.partial(log_prior_at, likelihood, likelihood.template.copy())
        spreads = prior_spreads(log_prior, likelihood.start)
        belief.set(spreads=spreads, log_weights=zeros(120 * (2 + size)), free=size)
    return belief
