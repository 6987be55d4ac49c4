"""How often does the stopping rule err, and how long does it take?

Each kind of family plays a tie, a near-tie and a clear lead, with a look after every pull. At the
tie any stop is wrong. Then come the two problems of Garivier and Kaufmann (2016).
"""

import numpy as np
import pandas as pd
import pymc as pm
import study

import bandit_pp as bp

F, ERROR = bp.families, 0.1
GAPS = {"tie": 0, "near-tie": 0.03, "lead": 1}
PUBLISHED = [0.5, 0.45, 0.43, 0.4], [0.3, 0.21, 0.2, 0.19, 0.18]


@bp.family
def waits():
    pm.Weibull("reward", 1.5, pm.LogNormal("scale"))


@bp.family(arms=3)
def line():
    pm.Normal("reward", pm.Normal("base") + pm.Normal("slope") * np.arange(3), 1, dims="arm")


def pair(family, name, best, worst, **others):
    """Two arms. A gap of 1 takes the second from the best value to the worst."""
    return lambda gap: bp.Bandit(
        [family.at(**{name: best + part * (worst - best)}, **others) for part in (0, gap)]
    )


def chains(gap):
    rows = [np.array([[0.6, 0.4], [0.2, 0.8]]) + g * np.array([0.3, -0.3]) for g in (0, gap)]
    return bp.Bandit([F.MarkovChain(values=[0, 1]).at(transitions=each) for each in rows])


def bounded(gap):
    samples = [0.2, 0.8, 0.8], [0, 0.9 - gap / 2, 0.9 - gap / 2]
    return bp.Bandit([F.Bounded(0, 1).at(sample=each) for each in samples])


def budgeted(gap):
    arms = [F.Normal(sigma=1).at(mu=mu) for mu in (0, 1, 2 - 2 * gap)]
    return bp.Bandit(arms, bp.Budget([0, 1, 2], per_round=0.5))


KINDS = {
    "Bernoulli": pair(F.Bernoulli(), "p", 0.6, 0.3),
    "Bernoulli, rare": pair(F.Bernoulli(), "p", 0.05, 0.005),
    "Normal": pair(F.Normal(sigma=1), "mu", 1, 0),
    "Normal, under a budget": budgeted,
    "Normal, sigma unknown": pair(F.Normal(), "mu", 1, 0, sigma=1.5),
    "Poisson": pair(F.Poisson(), "mu", 2, 1),
    "Exponential": pair(F.Exponential(), "scale", 2, 1),
    "Bounded": bounded,
    "Finite candidates": lambda gap: pair(
        F.Bernoulli().restricted_to(p=[0.6 + g * (0.3 - 0.6) for g in GAPS.values()]), "p", 0.6, 0.3
    )(gap),
    "NegativeBinomial": pair(F.NegativeBinomial(), "mu", 4, 1, alpha=2),
    "Declared Weibull": pair(waits(), "scale", 2, 1),
    "Joint line": lambda gap: bp.Bandit(line().at(base=0, slope=-gap)),
    "AR1": pair(F.AR1(), "mu", 2, 0, rho=0.6, sigma=1),
    "MarkovChain": chains,
}

if __name__ == "__main__":
    options, rows = study.options(), {}
    runs, steps = (5, 50) if options.quick else (1000, 2000)
    for kind, problem in list(KINDS.items())[: 2 if options.quick else None]:
        found = {
            name: bp.stopping_times(problem(gap), error=ERROR, runs=runs, max_steps=steps, seed=1)
            for name, gap in GAPS.items()
        }
        rows[kind] = {f"wrong, {k}": float((~v["correct"]).mean()) for k, v in found.items()}
        rows[kind]["median pulls, lead"] = float(found["lead"]["stopping_time"].median())
        print(kind, rows[kind], flush=True)
    options.save("stopping", pd.DataFrame(rows).T.rename_axis("kind").to_xarray())
    for chances in PUBLISHED:
        bandit = bp.Bandit([F.Bernoulli().at(p=p) for p in chances])
        times = bp.stopping_times(bandit, error=ERROR, runs=4 * runs, seed=1)
        print(chances, bp.sample_complexity(bandit).pulls(ERROR), bp.summarize(times), sep="\n")
