"""Arm families. A family's keywords are what the learner knows; ``.at()`` gives the truth.

Every family is defined by a PyMC model. The built-in ones add closed forms and native samplers,
which spare them from importing PyMC and which the tests hold against their models.
"""

from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.builtin.arma import AR1, ARMA
from bandit_pp.families.builtin.binomial import Bernoulli, Binomial
from bandit_pp.families.builtin.categorical import Categorical
from bandit_pp.families.builtin.exponential import Exponential
from bandit_pp.families.builtin.markov import MarkovChain
from bandit_pp.families.builtin.normal import Normal
from bandit_pp.families.builtin.poisson import Poisson

__all__ = [
    "AR1",
    "ARMA",
    "Arm",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Exponential",
    "Family",
    "MarkovChain",
    "Normal",
    "Poisson",
]
