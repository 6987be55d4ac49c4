"""One contract over every kind of model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import COIN, NOISY, F, agrees, linear, model

import bandit_pp as bp
from bandit_pp.compiled import random
from bandit_pp.compiled.laws import Laws, sample_into
from bandit_pp.errors import Unsupported

PROBLEMS = {
    "one family": lambda: [COIN.at(p=0.2), COIN.at(p=0.2), COIN.at(p=0.6)],
    "several families": lambda: [
        NOISY.at(mu=-1),
        F.Categorical([0, 1, 3]).at(p=[0.5, 0.3, 0.2]),
        COIN.restricted_to(p=[0.3, 0.5, 0.9]).at(p=0.3),
        model("lifetimes")["wearing"].at(scale=2),
    ],
    "joint": lambda: linear(np.eye(3) + 0.5).at(theta=[1, 0, -1]),
}


@pytest.fixture(params=PROBLEMS)
def problem(request):
    bandit = bp.Bandit(PROBLEMS[request.param]())
    return bandit.setting.model, bandit.truth


def test_the_sources_have_the_means(problem):
    laws, truth = problem
    for source, mean in zip(laws.sources([truth], Laws), laws.means(truth)[0][0], strict=True):
        sample = np.empty(20_000)
        random.start(source.stream, 1, 0, random.REWARDS, 0)
        sample_into(source, 0, sample, sample[:0])
        assert agrees(sample, mean)
        assert not agrees(sample, mean + 0.1)


def test_the_closest_alternative_closes_the_gap_at_a_divergence_of_k(problem):
    laws, truth = problem
    gaps = np.full(len(truth), 0.25)
    found = laws.closest(truth, gaps, 0 * gaps)
    other = [each.closest.values for each in found]
    assert ([each.closest.mean for each in found] >= laws.means(truth)[0] + gaps - 1e-6).all()
    assert_allclose(laws.kl(truth, other), [each.value for each in found], rtol=1e-6)
    assert_allclose(laws.kl(truth, truth), 0, atol=1e-12)
    assert all(each.value == np.inf for each in laws.closest(truth, np.inf * gaps, 0 * gaps))


def test_a_batch_agrees_with_its_points(problem):
    laws, truth = problem
    assert (laws.means(truth, 3)[0] == laws.means(truth)[0]).all()
    gaps, counted = np.outer([0.25, np.inf, np.nan], np.ones(len(truth))), []
    kl_inf = laws.infima(truth, gaps, np.zeros(gaps.shape), counted.append)
    assert_allclose(
        kl_inf[0], [each.value for each in laws.closest(truth, gaps[0], 0 * gaps[0])], 1e-6
    )
    assert_allclose(kl_inf[1:], gaps[1:])
    assert sum(counted) == len(truth)


def test_the_learner_covers_every_arm_or_names_one_that_it_cannot(problem):
    laws, truth = problem
    learner = laws.learner(("draw",), bp.policies.Thompson().belief)
    assert len(learner.arms) == len(truth)
    with pytest.raises(Unsupported, match="arm 0: .* has no candidates"):
        laws.learner(("upper",), bp.policies.LikelihoodUCB().belief)
