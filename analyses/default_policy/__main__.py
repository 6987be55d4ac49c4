"""Run the suite's test problems, and print the manual's table. An argument gives their number."""

import sys

import numpy as np
import pandas as pd

import bandit_pp as bp
from analyses.default_policy.suite import problem

P = bp.policies
RIVALS = {"Thompson": P.Thompson(), "IMED": P.IMED(), "π*": P.BlockUCB()}
PROBLEMS = int(sys.argv[1]) if sys.argv[1:] else 78


def measure(seed):
    """One problem's row. A run starves the best arm if it has under a tenth of its due pulls."""
    case = problem(seed)
    bandit, horizon = case.bandit, case.horizon
    policies = RIVALS | {"default": P.recommended(bandit, horizon), "no horizon": P.LeanUCB()}
    if case.kind == "finite":
        policies["LikelihoodUCB"] = P.LikelihoodUCB()
    runs = bp.simulate(bandit, policies, horizon=horizon, runs=case.runs, seed=seed, checkpoints=1)
    bound, regret = bp.lower_bound(bandit), runs["regret"][..., -1].to_pandas().T
    shares, means, tails = bound.allocation.shares.values, regret.mean(), regret.quantile(0.99)
    best, rival = np.where(shares > 0, bandit.means, -np.inf).argmax(), means[[*RIVALS]].idxmin()
    starved = (runs["pulls"][..., -1, best] < shares[best] * horizon / 10).mean("run").to_series()
    excess = regret["default"] - 1.1 * regret[rival]
    return {
        "seed": seed,
        "kind": case.kind,
        "arms": len(shares),
        "resources": len(bandit.setting.resources),
        "horizon": horizon,
        "runs": case.runs,
        "regret": means["default"],
        "mean": means["default"] / means[rival],
        "no horizon": means["no horizon"] / means[rival],
        "LikelihoodUCB": means.get("LikelihoodUCB", np.nan) / means[rival],
        "above 1.1": excess.mean() > 2 * excess.sem(),
        "tail": tails["default"] / tails["Thompson"],
        "starved": starved["default"],
        "starves more": starved["default"] > 0.01 >= starved["Thompson"],
        "forecast": bound.forecast(horizon) / means["default"],
    }


def summary(rows):
    def geometric(name):
        """No ratio counts as below 0.4, so that no problem of almost no regret decides a mean."""
        return np.exp(np.log(rows[name].clip(lower=0.4)).mean())

    off = np.maximum(rows["forecast"], 1 / rows["forecast"])
    return {
        "problems": len(rows),
        **{name: geometric(name) for name in ("mean", "no horizon", "LikelihoodUCB")},
        "above 1.1": rows["above 1.1"].sum(),
        "tail": geometric("tail"),
        "worst tail": rows["tail"].max(),
        "starves more": rows["starves more"].sum(),
        "forecast within 2": (off <= 2).mean(),
        "within 1.3": (off <= 1.3).mean(),
    }


if __name__ == "__main__":
    found = []
    for seed in range(1000, 1000 + PROBLEMS):
        found.append(measure(seed))
        print(
            *(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in found[-1].items()),
            sep=", ",
            flush=True,
        )
    rows = pd.DataFrame(found)
    kinds = {
        "dependent": ["AR1", "ARMA", "MarkovChain"],
        "bounded": ["Bounded"],
        "finite": ["finite"],
    }
    kinds["several parameters"] = [
        "Normal",
        "Categorical",
        "Gamma",
        "LogNormal",
        "NegativeBinomial",
        "HurdleLogNormal",
    ]
    groups = {
        "all": rows,
        "no budget": rows[rows["resources"] == 0],
        "a budget": rows[rows["resources"] > 0],
    }
    groups |= {name: rows[rows["kind"].isin(listed)] for name, listed in kinds.items()}
    print(
        pd.DataFrame({name: summary(each) for name, each in groups.items()}).T.round(2).to_string()
    )
