"""A family with every member that its PyMC model allows: a built-in one, or a declared one."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from bandit_pp.compiled import random
from bandit_pp.compiled.laws import Laws
from bandit_pp.compiled.structs import Floats, zeros
from bandit_pp.errors import InputError
from bandit_pp.families.base import Family
from bandit_pp.families.candidate_table import CandidateTable
from bandit_pp.families.finite import Finite, list_candidates
from bandit_pp.families.members import Parameters
from bandit_pp.learners import candidates
from bandit_pp.learners.belief import Belief, make_belief


class Parametric(Family):
    """Checks members, and turns them into compiled laws and beliefs."""

    declare: Callable[..., None]
    kernels: tuple[Any, Any]  # ``sample`` and ``log_density`` for :class:`Laws`.

    def __init__(self, **known: Any) -> None:
        self.known = {k: self.check(k, v) for k, v in known.items() if v is not None}

    # What each family defines.

    @property
    def constants(self) -> dict[str, Any]:
        """The known values that are arguments of the model, not variables in it."""
        return {}

    def check(self, name: str, value: Any) -> Any:
        """Return one parameter's value in canonical form, or say what is wrong with it."""
        raise NotImplementedError

    def log_prior(self, parameters: Parameters) -> float:
        """A candidate's log weight. All are equally likely, unless ``prior=`` is given."""
        return 0.0

    def row(self, parameters: Parameters) -> Sequence[float] | Floats:
        """A member's constants, as the kernels read them."""
        raise NotImplementedError

    def history_size(self, parameters: Parameters) -> int:
        """How many numbers a member keeps about past observations."""
        return 0

    def learner(self, needs: Collection[str]) -> Belief:
        """A fresh belief that has the methods in ``needs``, for a family with unknowns."""
        raise NotImplementedError

    # Methods derived from the ones above.

    @property
    def unrestricted(self) -> "Parametric":
        return self

    def holding(self, members: Sequence[Parameters]) -> "Parametric":
        """The family with a model large enough for these members, such as an ARMA's orders."""
        return self

    def restricted_to(
        self, candidates: Iterable[Parameters] | None = None, /, **grid: Iterable[Any]
    ) -> Family:
        return Finite(self, list_candidates(candidates, grid))

    def tabulate(self, members: Sequence[Parameters]) -> CandidateTable:
        """A table of candidates, which are not checked yet."""
        return CandidateTable(self, members)

    def joined(self, given: Parameters) -> Parameters:
        values = dict(self.known)
        for name, value in given.items():
            if name not in self.parameters and name not in self.known:
                raise InputError(
                    f"{self.name} has no parameter {name!r}. "
                    f"Its parameters are {', '.join(self.parameters)}."
                )
            if values.setdefault(name, checked := self.check(name, value)) != checked:
                raise InputError(f"{name} is {value!r}, but {self} knows it. Leave it out here.")
        if missing := [name for name in self.parameters if name not in values]:
            raise InputError(f"{self} needs a value for {' and '.join(missing)}. Add it by name.")
        return {name: values[name] for name in self.parameters} | values

    def laws[L: Laws](self, members: Sequence[Parameters], kind: type[L] = Laws) -> L:  # type: ignore[assignment]
        """The members in compiled form."""
        rows = [self.row(parameters) for parameters in members]
        if len(rows) > 1 and len(widths := set(map(len, rows))) > 1:  # As ARMA orders may differ.
            rows = [np.pad(row, (0, max(widths) - len(row))) for row in rows]
        laws = kind(rows=rows, stream=random.Stream())
        if memory := max(map(self.history_size, members)):
            laws.histories = zeros(len(rows), memory)
        return laws

    def sampler(self, parameters: Parameters, kind: Any = Laws) -> Any:
        laws = self.laws([parameters], kind)
        laws.sample = self.kernels[0]
        return laws

    def samplers(self, members: Sequence[Parameters], kind: Any = Laws) -> Any:
        laws = self.sampler(members[0], kind)
        if len(members) > 1:
            table: Laws = self.laws(members)
            laws.rows = table.rows
            if table.histories is not None:
                laws.histories = table.histories
        return laws

    def densities(self, members: Sequence[Parameters]) -> Laws:
        """The members in compiled form, ready to give log-densities."""
        laws: Laws = self.laws(members)
        laws.log_density = self.kernels[1]
        return laws

    def belief(self, needs: Collection[str]) -> Belief:
        if not self.unknown:
            return self.belief_among(CandidateTable(self, [self.complete({})]), needs)
        belief = self.learner(needs) if needs or self.dependent else make_belief(Belief, (), {})
        belief.sign = self.sign
        return belief

    def belief_among(
        self, table: CandidateTable, needs: Collection[str], means: Floats | None = None
    ) -> candidates.Candidates:
        """A fresh belief that the arm is one of a table's candidates."""
        members = table.members
        return make_belief(
            candidates.Candidates,
            needs,
            {
                name: getattr(candidates, name)
                for name in ("upper", "divergence", "evidence", "draw", "quantile")
            },
            sign=self.sign,
            first_pulls=len(members) > 1 or "evidence" not in needs,
            reset=candidates.reset,
            learn=candidates.learn,
            laws=table.densities(),
            means=self.sign * table.means[0] if means is None else means,
            log_likelihoods=zeros(len(members)),
            scratch=zeros(len(members)),
        )
