"""A long list of a declared family's candidates, evaluated in compiled code.

Checking one member, or finding one divergence, takes a millisecond or more. So a fast, approximate
compiled pass *screens* all candidates. The family's own slow and accurate methods are then applied
only to the candidates that decide the answer.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.assembler import tabulate
from bandit_pp.compiled.laws import Laws, log_densities_into
from bandit_pp.compiled.structs import Floats, Ints, vectors, zeros
from bandit_pp.families.arm import Arm
from bandit_pp.families.candidate_table import CandidateTable
from bandit_pp.families.declared import screening
from bandit_pp.families.declared.program import Program
from bandit_pp.families.members import EPSILON, Parameters
from bandit_pp.families.results import Estimate

_SAMPLE = 32  # The number of candidates on which screening is checked against the slow methods.
_PATH = 2**15  # The length of the simulated path on which a process is screened.
_PRECISION = 1e-7  # The error of a mean from screening, relative to the rewards' spread.


def _evenly(among: Ints) -> Ints:
    return np.unique(among[np.linspace(0, len(among) - 1, _SAMPLE).astype(int)])


def _evaluate(program: Program, outputs: Sequence[Any], parameters: Floats) -> Floats:
    """Evaluate terms of a program at each row of packed parameters."""
    return tabulate(program.tape, program.input_terms, outputs, parameters)


class ScreenedTable(CandidateTable):
    """The candidates of independent rewards, or of one arm of a joint model."""

    family: Any
    fewest = 500  # From this many candidates on, screening saves more than its compilation costs.

    def __init__(self, family: Any, members: Sequence[Parameters], inputs: Any = None) -> None:
        super().__init__(family, members)
        self.inputs: Floats = family.program.pack_all(members) if inputs is None else inputs

    @property
    def _law(self) -> Program:
        return self.family.program.law if self.family.joint else self.family.program

    @functools.cached_property
    def _rows(self) -> Floats:
        return np.hstack([self.inputs, _evaluate(self._law, list(self._law.slots), self.inputs)])

    def densities(self) -> Laws:
        return Laws(
            rows=self._rows,
            histories=zeros(len(self.members), self._law.history_size),
            stream=random.Stream(),
            log_density=self.family.kernels[1],
        )

    def check(self) -> None:
        """Fully check a sample of candidates, the extreme ones, and any that screening flags."""
        program, everyone = self.family.program, np.arange(len(self.members))
        outside = ~(_evaluate(program, [program.prior], self.inputs)[:, 0] > -np.inf)
        extremes = np.union1d(self.inputs.argmin(axis=0), self.inputs.argmax(axis=0))
        for position in (*everyone[outside], *np.union1d(_evenly(everyone), _evenly(extremes))):
            self.family.check_member(self.members[position])
        _ = self.means

    @functools.cached_property
    def means(self) -> tuple[Floats, Floats]:
        law, first = self._law, self.family.measure(self.members[0])
        landmarks = _evaluate(law, [*law.breakpoints.marks, *law.breakpoints.atoms], self.inputs)
        means, spreads = found = np.zeros((2, len(self.members)))
        integrator = screening.integrator(law, *first.moments)
        screening.integrate_means(integrator, np.hstack([self._rows, landmarks]), found)
        errors = _PRECISION * spreads + 16 * EPSILON * abs(means)
        doubtful = ~(errors < np.inf) | (spreads == 0)
        if law.stated_mean is not None:
            stated = _evaluate(law, [law.stated_mean], self.inputs)[:, 0]
            doubtful |= ~(abs(stated - means) <= 100 * errors)
            means, errors = stated, 16 * EPSILON * abs(stated)
        sample = _evenly(np.arange(len(means)))
        careful = CandidateTable(self.family, [self.members[i] for i in sample]).means
        if not (abs(careful[0] - means[sample]) <= errors[sample] + careful[1])[
            ~doubtful[sample]
        ].all():
            doubtful[:] = True
        for i in np.flatnonzero(doubtful).tolist():
            self.family.check_law(each := self.members[i])
            means[i], errors[i] = self.family.mean(each), self.family.mean_error(each)
        return means, errors

    def _nodes(self, truth: Parameters) -> screening.Nodes:
        """The truth's quadrature nodes, the heaviest first, for each arm that the family has."""
        laws = [each.measure(truth) for each in self.family.by_arm or [self.family]]
        values, weights = np.hstack([law.few_nodes for law in laws])
        own = np.concatenate([law.log_density(law.few_nodes[0]) for law in laws])
        arms = np.repeat(np.arange(len(laws)), [len(law.few_nodes[0]) for law in laws])
        order = np.argsort(-weights)
        return screening.Nodes(
            values=values[order],
            weights=weights[order] / len(laws),
            log_densities=own[order],
            arms=arms[order],
            rows=len(laws),
            exact=1,
        )

    def _screening_laws(self) -> Laws:
        return self.densities()

    def rough_distances(
        self, truth: Parameters, among: Ints, halfway: bool = False, factor: float = np.inf
    ) -> Floats:
        """Screened distances. Any above ``factor`` times the least may be only lower bounds."""
        order = np.random.default_rng(0).permutation(len(among))  # So that a near one comes early.
        found, rough = np.empty((2, len(among)))
        laws, nodes = self._screening_laws(), self._nodes(truth)
        nodes.set(**vectors(len(nodes.values), "sums", "leading"))
        screening.screen(laws, nodes, among[order], int(halfway), factor, found)
        rough[order] = found
        return rough

    def distances(self, truth: Parameters, among: Ints, halfway: bool = False) -> Floats:
        """Use the screened distances if they prove accurate on a sample, else the slow method."""
        if len(among) >= self.fewest and not self.family.dependent:
            rough = self.rough_distances(truth, among, halfway)
            order = np.argsort(rough)
            sample = np.union1d(order[:8], _evenly(order))
            careful = super().distances(truth, among[sample], halfway)
            if np.allclose(rough[sample], careful, rtol=1e-7, atol=1e-14):
                return rough
        return super().distances(truth, among, halfway)

    def nearest(
        self, truth: Parameters, among: Ints, halfway: bool = False, factor: float = 1.0
    ) -> list[tuple[float, int]]:
        """Compute accurate distances, in the order of the screened ones.

        Stop once a screened distance exceeds ``factor`` times the least accurate one by three times
        the screening error, which is estimated on the first eight candidates.
        """
        if len(among) <= _SAMPLE:
            return super().nearest(truth, among, halfway, factor)
        rough = self.rough_distances(truth, among, halfway, factor)
        found, least, error = [], np.inf, 0.0
        for rank, i in enumerate(np.argsort(rough, kind="stable")):
            if rank >= 8 and not rough[i] < factor * least + 3 * error + 1e-14:
                break
            found.append((distance := self.distance(truth, among[i], halfway), int(among[i])))
            least = min(least, distance)
            if (
                rank < 8 and rough[i] < screening.MARGIN * factor * rough.min() + 1e-14
            ):  # It was not dropped.
                error = max(error, rough[i] - distance)
        return sorted(found)


class ProcessTable(ScreenedTable):
    """The candidates of a process, screened on one simulated path."""

    fewest = 40

    def __init__(self, family: Any, members: Sequence[Parameters]) -> None:
        super().__init__(family, members)
        self._simulated: dict[int, float] = {}  # Those means, with their standard errors.

    @functools.cached_property
    def means(self) -> tuple[Floats, Floats]:
        if (formula := self.family.exact_mean) is not None:
            means = _evaluate(self._law, [formula], self.inputs)[:, 0]
            errors = 16 * EPSILON * abs(means)
        else:
            means, errors = self._stationary_means()
        for i in np.flatnonzero(~np.isfinite(means)).tolist():
            self.family.check_member(each := self.members[i])
            means[i] = self._simulated[i] = self.family.mean(each)
            errors[i] = self.family.mean_error(each)
        return means, errors

    def _stationary_means(self) -> tuple[Floats, Floats]:
        """From each candidate's stationary law; NaN unless simulation bears out a few of them."""
        family, size = self.family, len(self.members)
        if not family.program.memory and family.has_coordinates:
            batch = {k: np.array([each[k] for each in self.members]) for k in family.unknown}
            means, errors = family.compiled_means({**self.members[0], **batch}, size)
            simulated = {i: family.mean(self.members[i]) for i in _evenly(np.arange(size))[::6]}
            if not any(
                abs(means[i] - mean) > 5 * mean.standard_error + errors[i]
                for i, mean in simulated.items()
            ):
                return means, errors
        return np.full(size, np.nan), np.zeros(size)

    def mean(self, position: int) -> float:
        """The table's own, so that no candidate seems to beat itself."""
        return self._simulated.get(position, Estimate(self.means[0][position]))

    def _nodes(self, truth: Parameters) -> screening.Nodes:
        path, own = Arm(self.family, truth).sample(_PATH, seed=0), np.empty(_PATH)
        log_densities_into(self.family.densities([truth]), 0, path, own)
        steps = np.arange(_PATH)
        return screening.Nodes(
            values=path,
            weights=np.where(steps < 64, 0.0, 1 / (_PATH - 64)),  # The first 64 are burn-in.
            log_densities=own,
            arms=0 * steps,
            rows=1,
        )


class JointTable(ScreenedTable):
    """The candidates of a joint model, which has a table for each arm."""

    @functools.cached_property
    def by_arm(self) -> Sequence[ScreenedTable]:
        program, arms = self.family.program, self.family.by_arm
        terms = [term for column in program.law.columns for term in column]
        inputs = _evaluate(program, terms, self.inputs).reshape(len(self.members), -1, len(arms))
        return [ScreenedTable(each, self.members, inputs[..., each.place]) for each in arms]

    @functools.cached_property
    def means(self) -> tuple[Floats, Floats]:
        return tuple(np.mean([each.means for each in self.by_arm], axis=0))  # type: ignore[return-value]

    @functools.cached_property
    def _rows(self) -> Floats:
        rows = np.stack([each._rows for each in self.by_arm], axis=1)
        return rows.reshape(-1, rows.shape[-1])

    def densities(self) -> Laws:
        laws = super().densities()
        laws.histories = zeros(len(self.members), 1)  # The arm that gives the next observation.
        return laws

    def _screening_laws(self) -> Laws:
        return Laws(rows=self._rows, log_density=self.family.program.law.kernels[1])
