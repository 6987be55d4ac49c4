"""Expectations under a member of a declared family, from its log-density alone."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.laws import Laws, log_densities_into, sample_into
from bandit_pp.compiled.structs import Floats
from bandit_pp.families.declared import quadrature
from bandit_pp.families.declared.program import Program
from bandit_pp.families.members import EPSILON, Parameters

MASS_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Rule:
    """Nodes and weights. The last ``atoms`` nodes are atoms of an otherwise continuous law."""

    nodes: Floats
    weights: Floats  # They sum to 1.
    atoms: int
    mass: float  # The sum of the weights before they were normalised.
    unbounded: float  # The integral, if it diverges: inf, -inf or NaN. Otherwise 0.


class Measure:
    """One member's law."""

    def __init__(self, program: Program, parameters: Parameters) -> None:
        self.program, self.discrete = program, program.graph.discrete
        self.row = program.row(parameters)
        self._laws = Laws(rows=self.row[None], log_density=program.kernels[1])
        marks, atoms = program.marks(self.row)
        self.marks = self._tidy(marks)
        self.atoms = (
            np.empty(0) if self.discrete else self._jumps(np.unique(atoms[np.isfinite(atoms)]))
        )
        self.rule = self._with_peaks()
        if not self.is_valid and np.isfinite(self.log_density(self.rule.nodes[:1])).any():
            self.marks = self._tidy(self.marks, self._draws()[::16])
            self.rule = self._with_peaks()

    @property
    def is_valid(self) -> bool:
        """Whether the mass is 1."""
        return abs(self.rule.mass - 1) < MASS_TOLERANCE

    def log_density(self, points: Floats) -> Floats:
        """The log-density, or the log-probability at an atom."""
        out = np.empty(len(points))
        log_densities_into(self._laws, 0, np.ascontiguousarray(points), out)
        out[np.isnan(out)] = -np.inf
        return out

    def _tidy(self, *marks: Floats) -> Floats:
        points = np.concatenate([[0.0], *marks])
        points = points[abs(points) < 1e140]
        points = np.unique(np.floor(points) if self.discrete else points)
        return points[np.append(True, np.diff(points) > 4e-16 * abs(points[1:]))]

    def _jumps(self, points: Floats) -> Floats:
        """Those points at which the log-density is far from its limit on either side."""
        here, step = self.log_density(points), np.maximum(abs(points) * 1e-15, 1e-300)
        with np.errstate(invalid="ignore"):
            apart = [abs(here - self.log_density(points + side * step)) > 1e-6 for side in (-1, 1)]
        return points[apart[0] & apart[1] & (here > -np.inf) & (here <= 0)]

    def _draws(self) -> Floats:
        """A sorted sample; empty if the model gives none."""
        laws, out = Laws(rows=self.row[None], stream=random.Stream()), np.empty(513)
        laws.sample = self.program.kernels[0]
        random.start(laws.stream, 0, 0, random.REWARDS, 0)
        try:
            sample_into(laws, 0, out, out[:0])
        except ValueError:
            return np.empty(0)
        return np.sort(out)

    def sampler_agrees(self) -> bool:
        """Whether draws match the density in two bounded statistics, short of a gross error."""
        (mean, spread), draws = self.moments, self._draws()
        seen, due = (np.tanh((x - mean) / (spread or 1.0)) for x in (draws, self.rule.nodes))
        for power in (1, 2) if len(draws) else ():
            expected = self.rule.weights @ due**power
            variance = max(self.rule.weights @ (due**power - expected) ** 2, 0.0)
            allowed = math.sqrt(50 * variance / len(draws)) + 35 / len(
                draws
            )  # Bernstein, at e^-25.
            if abs((seen**power).mean() - expected) > allowed:
                return False
        return bool(len(draws))

    def _with_peaks(self) -> Rule:
        peaks = np.empty(32)
        found = quadrature.find_peaks(self._blank(), self.marks, peaks)
        self.marks = self._tidy(self.marks, peaks[:found])
        heights = self.log_density(self.marks)
        self.centre = float(self.marks[np.argmax(heights)])
        return self._build(self.marks)

    def _blank(self, other: "Measure | None" = None) -> quadrature.Rule:
        rival = {"other": other._laws, "rival": 1} if other else {}
        return quadrature.Rule(laws=self._laws, discrete=self.discrete, **rival)

    def _build(self, marks: Floats, other: "Measure | None" = None) -> Rule:
        rule = self._blank(other)
        rule.centre, rule.stack = self.centre, np.empty((64, 5))
        rule.nodes, rule.weights = np.empty(quadrature.MOST_NODES), np.empty(quadrature.MOST_NODES)
        quadrature.build(rule, marks)
        size = rule.count if rule.count < quadrature.MOST_NODES else 0
        nodes, weights = rule.nodes[:size].copy(), rule.weights[:size].copy()
        masses = np.exp(self.log_density(self.atoms))
        if abs(weights.sum() - 1) < abs(weights.sum() + masses.sum() - 1):
            self.atoms = masses = np.empty(0)  # They were only values of the density.
        mass = float(weights.sum() + masses.sum())
        unbounded = (0.0, math.inf, -math.inf, math.nan)[rule.diverges_up + 2 * rule.diverges_down]
        with np.errstate(all="ignore"):
            weights = np.append(weights, masses) / mass
        return Rule(np.append(nodes, self.atoms), weights, len(masses), mass, unbounded)

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        """The mean, NaN where there is none, and the mean distance from it."""
        rule = self.rule
        if not self.is_valid or rule.unbounded:
            return (rule.unbounded if self.is_valid else math.nan), math.inf
        pivot = rule.nodes[np.argmax(rule.weights)]
        shift = rule.weights @ (rule.nodes - pivot)
        return float(pivot + shift), float(rule.weights @ abs(rule.nodes - pivot - shift))

    def contradicts(self, claimed: float) -> bool:
        """Whether a formula's value for the mean differs from the integral."""
        mean, spread = self.moments
        return bool(abs(claimed - mean) > 1e-6 * spread + 1e-12 * abs(mean))

    @functools.cached_property
    def few_nodes(self) -> tuple[Floats, Floats]:
        """The nodes and weights that matter, with the heaviest first."""
        order = np.argsort(-self.rule.weights)
        order = order[abs(self.rule.weights[order]) > 1e-18]
        return self.rule.nodes[order], self.rule.weights[order]

    @property
    def mean_error(self) -> float:
        """How far rounding and the rule may have moved the mean."""
        mean, spread = self.moments
        return 2 * EPSILON * abs(mean) + spread * (1e-11 + 2 * abs(self.rule.mass - 1))

    def log_ratios(self, other: "Measure") -> tuple[Rule, Floats]:
        """A rule that suits the pair, and the log of the other's density over ours at its nodes."""
        rule = self._build(self._tidy(self.marks, other.marks), other)
        with np.errstate(invalid="ignore"):
            ratios = other.log_density(rule.nodes) - self.log_density(rule.nodes)
        if not (self.discrete and other.discrete):
            ours = self.discrete | (np.arange(len(ratios)) >= len(ratios) - rule.atoms)
            whole = rule.nodes == np.rint(rule.nodes)
            theirs = whole if other.discrete else np.isin(rule.nodes, other.atoms)
            ratios[np.where(ours, ~theirs, other.discrete)] = -np.inf
        return rule, np.where(np.isnan(ratios), 0.0, ratios)

    def _has_lost_tail(self, empty: Floats) -> bool:
        """Whether any of these zero-density points is a censoring limit whose mass underflowed."""
        if self.discrete or not len(empty) or not self.program.graph.is_censored:
            return False
        limits = np.intersect1d(empty, self.program.marks(self.row)[1])
        beside = np.concatenate([limits * (1 - 1e-12), limits * (1 + 1e-12), limits + 1e-280])
        heights = self.log_density(beside)
        return bool(((heights > -np.inf) & (heights < -30)).any())

    def kl(self, other: "Measure") -> float:
        """The divergence to another law."""
        # Mass too thin for any node still makes the divergence infinite where the other has none.
        step = 1.0 if self.discrete else np.maximum(abs(other.marks) * 1e-12, 1e-280)
        edges = np.concatenate([other.marks - step, other.marks + step])
        thin = (self.log_density(edges) > -1e300) & (other.log_density(edges) == -np.inf)
        rule, ratios = self.log_ratios(other)
        missing = ratios == -np.inf  # Away from an edge and on a trace of mass, it is underflow.
        if (thin & (abs(edges) > 1e-200)).any() or rule.unbounded:
            return math.inf
        if not abs(rule.mass - 1) < MASS_TOLERANCE:
            return math.nan
        if other._has_lost_tail(rule.nodes[missing]):
            return math.nan
        if rule.weights[missing].sum() > (0 if self.discrete or rule.atoms else 1e-12):
            return math.inf
        ratios[missing] = 0.0
        value = -float(rule.weights @ ratios)
        if value < 1e-3:  # Add E[ratio] - 1, which is 0 on a common support, to cancel the noise.
            with np.errstate(over="ignore"):
                excess = float(rule.weights @ np.expm1(ratios))
            noise = 1e-14 + 10 * (abs(rule.mass - 1) + abs(other.rule.mass - 1))
            if abs(excess) < min(noise, max(1e-3 * math.sqrt(abs(value)), 1e-14)):
                value += excess
        return max(value, 0.0)
