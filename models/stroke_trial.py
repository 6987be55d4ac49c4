"""The International Stroke Trial

Six treatments for acute stroke: aspirin or not, with no, low or medium heparin. The reward is
survival at 14 days, at the rates seen among 19,435 patients. The trial had no costs: those here
are illustrative, and the report is no medical advice.

Counts: International Stroke Trial database (Sandercock, Niewada and Czlonkowska),
doi:10.7488/ds/104, ODC-By. The pilot phase's heparin code H counts as medium.
"""

import bandit_pp as bp

# Survivors, patients, and an illustrative cost for one patient.
ARMS = {
    "no treatment": (4407, 4860, 1),
    "aspirin": (4406, 4858, 2),
    "low heparin": (2199, 2429, 4),
    "aspirin + low heparin": (2238, 2432, 5),
    "medium heparin": (2200, 2426, 6),
    "aspirin + medium heparin": (2204, 2430, 7),
}

survival = bp.families.Bernoulli()
bandit = bp.Bandit(
    {name: survival.at(p=alive / patients) for name, (alive, patients, _) in ARMS.items()},
    budget=bp.Budget(
        costs={"illustrative cost": [cost for *_, cost in ARMS.values()]}, per_round=3
    ),
)
