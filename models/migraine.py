"""Eight doses of a migraine drug, on one Emax curve. The reward is 1 for no pain after two hours.

The truth is near the fit to ``models/migraine.csv``: trial NCT00712725 at ClinicalTrials.gov, as
tabulated in the R package DoseFinding. The costs are illustrative, not the trial's.
"""

import numpy as np
import pymc as pm

import bandit_pp as bp

DOSES = np.array([0, 2.5, 5, 10, 20, 50, 100, 200])  # In mg.


@bp.family(arms=DOSES)
def response():
    base, top = pm.Normal("base", -2, 1.5), pm.Normal("top", 0, 2)
    half = pm.LogNormal("half", 3, 1.5)  # The dose that has half of the top effect.
    pm.Bernoulli("reward", logit_p=base + top * DOSES / (half + DOSES), dims="arm")


budget = bp.Budget(costs=1 + DOSES / 20, per_round=3)
bandit = bp.Bandit(response().at(base=-2.2, top=1.4, half=9), budget)
