"""Time one peer on the ten-arm problem, in its own environment, and print pulls per CPU-second."""

import json
import sys
import time

import numpy as np

MEANS, HORIZON = np.array([0.1] + [0.05] * 3 + [0.02] * 3 + [0.01] * 3), 10_000


def smpybandits():
    from SMPyBandits.Policies import UCB, Thompson, klUCB

    def play(kind):
        policy, rng = kind(len(MEANS)), np.random.default_rng(0)
        policy.startGame()
        for luck in rng.random(HORIZON):
            arm = policy.choice()
            policy.getReward(arm, float(luck < MEANS[arm]))
        return HORIZON

    return play, {"UCB1": UCB, "KL-UCB": klUCB, "Thompson": Thompson}


def pymab():
    from pymab import BanditEnvironment, Experiment, ExperimentConfig, policies
    from pymab.distributions import BernoulliReward

    def play(policy):
        environment = BanditEnvironment(means=MEANS, reward_model=BernoulliReward())
        config = ExperimentConfig(horizon=HORIZON, n_replicates=8, seed=0)
        Experiment(environment=environment, policies={"only": policy}, config=config).run()
        return 8 * HORIZON

    return play, {
        "UCB1": policies.UCBPolicy(n_arms=10),
        "KL-UCB": policies.KLUCBPolicy(n_arms=10, c=1e-12),
        "Thompson": policies.BernoulliThompsonSamplingPolicy(n_arms=10),
    }


def xbandits():
    from xbandits.algo import ucb

    def play(runs):
        rng, (means, counts) = np.random.default_rng(0), ucb.initialize((runs,), len(MEANS))
        for t in range(HORIZON):
            arms = ucb.select_arm(t, means, counts)
            rewards = 1.0 * (rng.random(runs) < MEANS[arms])
            means, counts = ucb.update(arms, rewards, means, counts)
        return runs * HORIZON

    return play, {"UCB1": 1000}


if __name__ == "__main__":
    play, cases = globals()[sys.argv[1]]()
    rates = {}
    for name, case in cases.items():
        start = time.process_time()
        rates[name] = play(case) / (time.process_time() - start)
    print(json.dumps(rates))
