"""Read the profile likelihood both ways: from a level to a mean, and from a mean to a level."""

import numpy as np

from bandit_pp.compiled.compiler import internal
from bandit_pp.learners.general.profile import (
    ABOVE,
    BELOW,
    DEEPEST,
    DROP,
    HEIGHT,
    MOST_TANGENTS,
    SHALLOWEST,
    SLOPE,
    Profile,
    depth_now,
    fields,
    height_of,
    known_height,
    mean_at,
    slope_now,
)


@internal
def upper(profile: Profile, level: float) -> float:
    """The upper confidence bound on the mean at a level; NaN if a refit must come first."""
    estimate, depth = profile.probes.estimate, min(np.sqrt(2.0 * level), DEEPEST)
    if not level > 0.0:
        return estimate
    if abs(estimate) == np.inf:  # From an infinitely bad estimate, no mean is ruled out.
        return np.inf
    height = known_height(profile, max(depth, SHALLOWEST))
    if height != height:
        if profile.probes.seen:
            return np.nan
        height = profile.solve(max(depth, SHALLOWEST))
    return estimate + max(mean_at(profile, height) - estimate, 0.0) * min(depth / SHALLOWEST, 1.0)


@internal
def _known_depth(profile: Profile, height: float) -> float:
    # The depth at a height, if a stored tangent is valid there; otherwise NaN.
    size = min(profile.count, MOST_TANGENTS)
    for back in range(size):
        tangent = (profile.latest + size - back) % size
        own = fields(profile, tangent)
        distance = (height - own[HEIGHT]) / slope_now(profile, tangent)
        if -own[BELOW] <= distance <= own[ABOVE] and own[SLOPE]:
            profile.latest = tangent
            return max(depth_now(profile, tangent) + distance, 0.0)
    return np.nan


@internal
def _bracket(profile: Profile, height: float) -> tuple[float, float, float]:
    """A lower bound, an upper bound and a guess for the depth at which a height is reached."""
    low, high, guess, nearest = 0.0, np.inf, 10.0 * np.sinh(np.sinh(height)), np.inf
    guess = min(guess, profile.depth or 4.0) if guess > 6.0 else guess
    for tangent in range(min(profile.count, MOST_TANGENTS)):
        own, depth = fields(profile, tangent), depth_now(profile, tangent)
        if own[BELOW] < 0.0:
            continue
        if own[HEIGHT] >= height:
            high = min(high, depth)
        else:
            low = max(low, depth + (0.0 if own[SLOPE] else own[ABOVE]))
        distance = (height - own[HEIGHT]) / own[SLOPE]
        if abs(distance) < nearest and own[DROP]:
            nearest, guess = abs(distance), depth + distance
    return low, high, guess


@internal
def divergence(profile: Profile, mean: float) -> float:
    """The drop in log-likelihood needed to reach a mean; NaN if a refit must come first."""
    if mean <= profile.probes.estimate or profile.probes.estimate == -np.inf:
        return 0.0
    height, low, high = height_of(profile, mean), 0.0, np.inf
    if abs(height - profile.asked) < 0.005 * height and not profile.probes.seen:
        return profile.answer
    for attempt in range(40):
        depth = _known_depth(profile, height)
        if depth == depth:
            return 0.5 * depth * depth
        short, enough, guess = _bracket(profile, height)
        low, high = max(low, short), min(high, enough)
        if low >= DEEPEST or high - low < 0.03 * max(low / 3.0, 1.0) or high <= SHALLOWEST:
            break
        if profile.probes.seen:
            return np.nan
        if not low < guess < high or attempt % 4 == 3:
            guess = 0.5 * (low + high) if high < 4.0 * low + 8.0 else 4.0 * low + 2.0
        guess = min(max(guess, SHALLOWEST), 30.0 * low + 30.0, DEEPEST)
        low, high = (low, guess) if profile.solve(guess) >= height else (guess, high)
    profile.asked, profile.answer = height, 0.5 * high * high if high > SHALLOWEST else 0.0
    return profile.answer
