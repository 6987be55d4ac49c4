"""Arm families. A family's keywords are what the learner knows; ``.at()`` gives the truth.

Every family is defined by a PyMC model. The built-in ones add closed forms and native samplers,
which spare them from importing PyMC and which the tests hold against their models.
"""

from bandit_pp.families.arma import AR1, ARMA
from bandit_pp.families.base import Arm, Family
from bandit_pp.families.binomial import Bernoulli, Binomial
from bandit_pp.families.categorical import Categorical
from bandit_pp.families.exponential import Exponential
from bandit_pp.families.markov import MarkovChain
from bandit_pp.families.normal import Normal
from bandit_pp.families.poisson import Poisson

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
