"""Forty headlines with few readers each. Their click rates come from one population."""

import numpy as np
import pymc as pm

import bandit_pp as bp


@bp.family(arms=40)
def clicks():
    typical, spread = pm.Normal("typical", -2, 1.5), pm.HalfNormal("spread", 1)
    appeal = pm.Normal("appeal", dims="arm")
    pm.Bernoulli("reward", logit_p=typical + spread * appeal, dims="arm")


appeal = np.random.default_rng(0).standard_normal(40)
bandit = bp.Bandit(clicks().at(typical=-2.5, spread=0.5, appeal=appeal))
