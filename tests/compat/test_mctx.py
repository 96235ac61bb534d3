"""The visit counts in data/mctx.json are the real mctx's; benchmarks/mctx_counts.py made them."""

import json
from collections import namedtuple
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from mctx_counts import CASES, Problem

from pymcts import EvaluatorError
from pymcts.compat import mctx

RECORDED = json.loads((Path(__file__).parent / "data" / "mctx.json").read_text())
POLICIES = mctx.muzero_policy, mctx.gumbel_muzero_policy


@pytest.mark.parametrize("array", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
@pytest.mark.parametrize("case", CASES)
def test_without_noise_it_searches_as_mctx_does(case, array):
    output, expected = Problem(mctx, array).search(case, rng_key=0), RECORDED[case]
    summary = output.search_tree.summary()
    assert type(output.action) is type(summary.qvalues) is type(array(np.zeros(1)))
    assert summary.visit_counts.tolist() == expected["visit_counts"]
    for name, found in ("value", summary.value), ("qvalues", summary.qvalues):
        np.testing.assert_allclose(found, expected[name], atol=1e-4)
    np.testing.assert_allclose(output.action_weights, expected["action_weights"], atol=1e-3)
    if "gumbel" in case:
        assert output.action.tolist() == expected["action"]
    transformed = mctx.qtransform_completed_by_mix_value(output.search_tree, mctx.Tree.ROOT_INDEX)
    np.testing.assert_allclose(transformed, expected["completed"], atol=1e-2)


def bandit(rewards, calls=None):
    """Row b must be root b, or it would get another root's rewards."""
    rows, zeros = np.arange(len(rewards)), np.zeros(len(rewards))

    def recurrent_fn(params, rng_key, action, embedding):
        if calls is not None:
            calls.append(rng_key)
        return mctx.RecurrentFnOutput(rewards[rows, action], zeros, 0 * rewards, zeros), embedding

    return mctx.RootFnOutput(0 * rewards, zeros, ()), recurrent_fn


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("max_depth", [None, 1, 2])
def test_the_rows_are_always_the_roots_in_order(policy, max_depth):
    rewards = np.random.default_rng(0).random((30, 3))
    summary = policy(None, 0, *bandit(rewards), 12, max_depth=max_depth).search_tree.summary()
    np.testing.assert_allclose(summary.qvalues, rewards * (summary.visit_counts > 0), rtol=1e-6)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_key_decides_the_noise_and_reaches_the_function(policy):
    def actions(key, calls=None):
        return policy(None, key, *bandit(np.zeros((40, 4)), calls), 3).action.tolist()

    for make in (int, np.random.default_rng, torch.Generator().manual_seed):
        assert actions(make(1)) == actions(make(1)) != actions(make(2))
    assert set(actions(0)) == {0, 1, 2, 3}
    actions(key := torch.Generator(), calls := [])
    assert calls == [key] * 3


def test_no_value_outweighs_a_logit_that_masks_its_action():
    root, step = bandit(np.array([[0.0, 1, 0.5]]))
    sharp = partial(mctx.qtransform_completed_by_mix_value, value_scale=1)
    root = root.replace(prior_logits=np.array([[0, -1e9, 0]]))
    output = mctx.gumbel_muzero_policy(None, 0, root, step, 400, qtransform=sharp)
    assert (output.action[0], output.action_weights[0, 1]) == (2, 0)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("discount", [0, 1])
def test_below_a_node_whose_logits_are_all_masked_it_goes_on_with_action_0(policy, discount):
    below = []

    def recurrent_fn(params, rng_key, action, depth):
        below.extend(action[depth > 0])
        reward, masked = (action == 1) & (depth == 0), np.full((2, 4), -np.inf)
        return mctx.RecurrentFnOutput(reward, np.full(2, discount), masked, np.zeros(2)), depth + 1

    root = mctx.RootFnOutput(np.zeros((2, 4)), np.zeros(2), np.zeros(2, int))
    output = policy(None, 0, root, recurrent_fn, 24)
    assert (output.action_weights.argmax(1).tolist(), set(below)) == ([1, 1], {0})


@pytest.mark.parametrize("logit", [0, -np.inf])
@pytest.mark.parametrize(
    ("policy", "weights"),
    [(mctx.muzero_policy, [1, 0, 0, 0]), (mctx.gumbel_muzero_policy, [0.25] * 4)],
)
def test_a_root_without_a_valid_action_gets_the_weights_that_mctx_gives(policy, weights, logit):
    root, step = bandit(np.zeros((2, 4)))
    root = root.replace(prior_logits=np.array([[logit] * 4, [0] * 4]))
    output = policy(None, 0, root, step, 8, np.array([[1, 1, 1, 1], [1, 1, 0, 1]]))
    assert output.action.tolist() == [0, 2]
    assert output.action_weights.tolist() == [weights, [0, 0, 1, 0]]


@pytest.mark.parametrize("array", [np.asarray, torch.from_numpy], ids=["numpy", "torch"])
@pytest.mark.parametrize(
    ("first", "later"), [("f4", "f2"), ("f2", "f8"), ("i4", "i8"), ("f4", "?")]
)
def test_an_embedding_is_cast_to_the_type_of_the_roots(array, first, later):
    (root, step), seen = bandit(np.zeros((2, 1))), []

    def recurrent_fn(params, rng_key, action, embedding):
        seen.append((np.asarray(embedding).dtype, embedding.tolist()))
        return step(params, rng_key, action, array(np.ones(2, later)))

    mctx.muzero_policy(None, 0, root.replace(embedding=array(np.zeros(2, first))), recurrent_fn, 2)
    assert seen == [(first, [0, 0]), (first, [1, 1])]


def test_extra_data_holds_the_noise_that_the_search_used():
    rng = np.random.default_rng(0)
    (root, step), logits = bandit(np.zeros((500, 5))), rng.normal(size=(500, 5))
    invalid = np.eye(5)[rng.integers(5, size=500)]
    output = mctx.gumbel_muzero_policy(
        None, 0, root.replace(prior_logits=logits), step, 4, invalid, gumbel_scale=2
    )
    gumbel = output.search_tree.extra_data.root_gumbel
    assert (output.action == (gumbel + logits - 1e9 * invalid).argmax(1)).all()
    assert gumbel.mean() == pytest.approx(2 * np.euler_gamma, abs=0.2)
    assert mctx.muzero_policy(None, 0, root, step, 1).search_tree.extra_data is None


def test_embeddings_may_be_nested_and_need_no_detaching():
    pair, layer = namedtuple("Pair", "depth rest"), torch.nn.Linear(2, 2)

    def recurrent_fn(params, rng_key, action, embedding):
        depth, rest = embedding["pair"].depth + 1, embedding["pair"].rest
        output = mctx.RecurrentFnOutput(
            depth.float(), torch.ones(3), torch.zeros(3, 1), torch.zeros(3)
        )
        return output, {"pair": pair(depth, [params(rest[0]), None])}

    embedding = {"pair": pair(torch.tensor([0, 10, 20]), [layer(torch.ones(3, 2)), None])}
    root = mctx.RootFnOutput(torch.zeros(3, 1), torch.zeros(3), embedding)
    summary = mctx.muzero_policy(layer, 0, root, recurrent_fn, 2).search_tree.summary()
    assert summary.qvalues[:, 0].tolist() == [2, 17, 32]  # the mean of one step and of two


@pytest.mark.parametrize("case", ["muzero", "gumbel"])
def test_several_leaves_a_tree_take_fewer_calls_and_mostly_agree(case):
    problem = Problem(mctx, np.asarray)
    one = problem.search(case, rng_key=0).action_weights
    calls, problem.calls = problem.calls, 0
    several = problem.search(case, rng_key=0, leaves=4)
    assert problem.calls < calls / 2
    assert set(several.search_tree.summary().visit_counts.sum(1)) == {calls}
    assert (several.action_weights.argmax(1) == one.argmax(1)).mean() > 0.6


def test_mistakes_are_named():
    root, step = bandit(np.zeros((2, 3)))
    search = partial(mctx.muzero_policy, None, 0, num_simulations=2)
    with pytest.raises(TypeError, match="one of this module's three"):
        search(root, step, qtransform=lambda tree, index: 0)
    with pytest.raises(TypeError, match="min_value"):
        search(root, step, qtransform=mctx.qtransform_by_min_max)
    with pytest.raises(ValueError, match="a row for each of 2 roots"):
        search(root.replace(embedding=np.zeros(5)), step)
    with pytest.raises(EvaluatorError, match=r"reward has the shape \[2, 1\], not \[2\]"):
        search(root, lambda *x: (step(*x)[0].replace(reward=np.zeros((2, 1))), ()))
    with pytest.raises(EvaluatorError, match="unlike the root's"):
        search(root.replace(embedding=np.zeros(2, int)), lambda *x: (step(*x)[0], x[3] + 0.5))
    with pytest.raises(EvaluatorError, match="NaN"):
        search(*bandit(np.full((2, 3), np.nan)))
