"""Policies. Each is a frozen record of settings with compiled ``choose`` and ``observe`` rules."""

from bandit_pp.compiled.random import normal, uniform
from bandit_pp.policies.agrawal import Agrawal
from bandit_pp.policies.base import Policy
from bandit_pp.policies.bayes_optimal import BayesOptimal
from bandit_pp.policies.block_ucb import BlockUCB
from bandit_pp.policies.blocks import Block, initial_block, lp_block, self_financing_block
from bandit_pp.policies.equal_split import EqualSplit
from bandit_pp.policies.forced_sampling import ForcedSampling
from bandit_pp.policies.guards import fund, payable
from bandit_pp.policies.identify import Identify
from bandit_pp.policies.imed import IMED
from bandit_pp.policies.index import Index
from bandit_pp.policies.kl_ucb import KLUCB
from bandit_pp.policies.lai_robbins import LaiRobbins
from bandit_pp.policies.lean_ucb import LeanUCB
from bandit_pp.policies.likelihood_ucb import LikelihoodUCB
from bandit_pp.policies.lock_on_index import LockOnIndex
from bandit_pp.policies.oracle import Oracle
from bandit_pp.policies.recommendation import recommended
from bandit_pp.policies.thompson import Thompson
from bandit_pp.policies.tracking import Tracking
from bandit_pp.policies.ucb1 import UCB1

__all__ = [
    "IMED",
    "KLUCB",
    "UCB1",
    "Agrawal",
    "BayesOptimal",
    "Block",
    "BlockUCB",
    "EqualSplit",
    "ForcedSampling",
    "Identify",
    "Index",
    "LaiRobbins",
    "LeanUCB",
    "LikelihoodUCB",
    "LockOnIndex",
    "Oracle",
    "Policy",
    "Thompson",
    "Tracking",
    "fund",
    "initial_block",
    "lp_block",
    "normal",
    "payable",
    "recommended",
    "self_financing_block",
    "uniform",
]
