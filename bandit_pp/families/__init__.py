"""Arm families. A family's keywords are what the learner knows; ``.at()`` gives the truth.

Every family but ``Bounded`` is defined by a PyMC model. A built-in one may add closed forms and
native samplers, so that it need not import PyMC. The tests check those against its model.
Each takes ``prior=``, a dictionary of PyMC distributions for any of its unknown parameters:

>>> import pymc as pm
>>> bp.families.Bernoulli(prior={"p": pm.Beta.dist(1, 200)})
Bernoulli(prior={'p': pm.Beta.dist(alpha=1, beta=200)})
"""

from bandit_pp.families.arm import Arm
from bandit_pp.families.base import Family
from bandit_pp.families.bounded import Bounded
from bandit_pp.families.builtin.ar1 import AR1
from bandit_pp.families.builtin.arma import ARMA
from bandit_pp.families.builtin.binomial import Bernoulli, Binomial
from bandit_pp.families.builtin.categorical import Categorical
from bandit_pp.families.builtin.exponential import Exponential
from bandit_pp.families.builtin.gamma import Gamma
from bandit_pp.families.builtin.hurdle import HurdleLogNormal
from bandit_pp.families.builtin.lognormal import LogNormal
from bandit_pp.families.builtin.markov import MarkovChain
from bandit_pp.families.builtin.negative_binomial import NegativeBinomial
from bandit_pp.families.builtin.normal import Normal
from bandit_pp.families.builtin.poisson import Poisson

__all__ = [
    "AR1",
    "ARMA",
    "Arm",
    "Bernoulli",
    "Binomial",
    "Bounded",
    "Categorical",
    "Exponential",
    "Family",
    "Gamma",
    "HurdleLogNormal",
    "LogNormal",
    "MarkovChain",
    "NegativeBinomial",
    "Normal",
    "Poisson",
]
