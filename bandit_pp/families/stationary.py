"""The stationary law of a finite Markov chain."""

from typing import Any

from bandit_pp.compiled.compiler import kernel


def eliminate_states(flows: Any, weights: Any) -> None:
    """Write the stationary law into ``weights``, and overwrite the transition matrix ``flows``.

    No step subtracts, so a chain that rarely moves loses no precision (Grassmann, Taksar and Heyman
    1985). The arrays may hold floats, or PyTensor's scalars.
    """
    size = len(weights)
    for last in range(size - 1, 0, -1):
        leaving = 1e-300
        for k in range(last):
            leaving = leaving + flows[last, k]
        for i in range(last):
            share = flows[i, last] = flows[i, last] / leaving
            for k in range(last):
                flows[i, k] = flows[i, k] + share * flows[last, k]
    weights[0] = 1.0
    for state in range(1, size):
        entering = 0.0
        for i in range(state):
            entering = entering + weights[i] * flows[i, state]
        weights[state] = entering
        for i in range(state + 1):
            weights[i] = weights[i] / (1.0 + entering)


stationary_law = kernel(eliminate_states)
