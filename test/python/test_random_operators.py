"""The random operators: their distributions, and when their values repeat."""

import math

import numpy as np
import onnx
import pytest
from onnx_nodes import Named, Node, fixed, floats, parse

import plait

COUNT = 40_000
# Kolmogorov and Smirnov's bound, which a true sample exceeds once in 100,000 times.
MAX_DISTANCE = 2.5 / math.sqrt(COUNT)


def distance(sample, cumulative):
    shares = np.vectorize(cumulative)(np.sort(sample.ravel().astype(np.float64)))
    return np.abs(shares - np.arange(sample.size) / sample.size).max()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_distributions(dtype):
    like = Named("ab", np.zeros((COUNT // 50, 50), dtype))
    (y,) = Node("RandomUniformLike", like, seed=1.0).run()
    assert (y.dtype, y.shape) == (dtype, like.array.shape)
    assert y.min() >= 0 and y.max() < 1 and distance(y, float) < MAX_DISTANCE
    (y,) = Node("RandomNormalLike", like, mean=1.0, scale=2.0, seed=2.0).run()
    assert distance(y, lambda x: (1 + math.erf((x - 1) / 2 / math.sqrt(2))) / 2) < MAX_DISTANCE


def test_neighbours_and_calls_are_independent():
    model = plait.compile(Node("RandomUniform", shape=[200, 200], low=-1.0, seed=0.0).model)
    (a,), (b,) = model.run({}), model.run({})
    for x, y in (a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1]), (a[:, 1:], b[:, :-1]):
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 0.025


def test_only_a_seed_repeats_the_calls():
    def calls(model):
        return np.array([model.run({})[0] for _ in range(3)])

    def compiled(threads=1, **seed):
        return plait.compile(Node("RandomNormal", shape=[COUNT], **seed).model, threads=threads)

    model = compiled(seed=5.0)
    first = calls(model)
    model.reset()
    np.testing.assert_array_equal(calls(model), first)
    np.testing.assert_array_equal(calls(compiled(threads=3, seed=5.0)), first)
    assert (calls(compiled(seed=6.0)) != first).mean() > 0.99
    assert (calls(compiled()) != calls(compiled())).mean() > 0.99


def test_equal_nodes_and_the_steps_of_a_loop_differ():
    model = parse("""
        net (int64 n) => (float[4] a, float[4] b, float[N, 4] rows) {
          a = RandomUniform <shape = [4], seed = 1.0> ()
          b = RandomUniform <shape = [4], seed = 1.0> ()
          rows = Loop (n, ) <body = step (int64 i, bool c) => (bool d, float[4] row) {
            d = Identity (c)
            row = RandomUniform <shape = [4], seed = 1.0> ()
          }>
        }""")
    assert np.unique(np.vstack(plait.compile(model).run({"n": np.array(3)}))).size == 20


def test_bernoulli():
    chances = np.float32([0, 0.25, 0.9, 1])
    x = np.tile(chances, (COUNT, 1))
    (y,) = Node("Bernoulli", x, dtype=onnx.TensorProto.BOOL, seed=1.0).run()
    assert y.dtype == bool and not y[:, 0].any() and y[:, 3].all()
    np.testing.assert_allclose(y.mean(0), chances, atol=0.01)


def test_multinomial():
    chances = np.float32([[0, 0.1, 0.6, 0.3, 0], [0.5, 0, 0, 0, 0.5]])
    with np.errstate(divide="ignore"):
        logits = Named("ab", np.log(chances) + 200)
    (y,) = Node("Multinomial", logits, sample_size=COUNT, seed=1.0).run()
    shares = np.array([np.bincount(row, minlength=5) for row in y]) / COUNT
    np.testing.assert_allclose(shares, chances, atol=0.01)
    assert y.dtype == np.int32 and not shares[chances == 0].any()


@pytest.mark.parametrize("given", [np.asarray, fixed])
@pytest.mark.parametrize("trains", [False, True])
def test_dropout(given, trains):
    x, ratio = floats(COUNT), 0.25 * trains
    y, mask = Node("Dropout", x, given(np.float32(0.25)), given(trains), seed=3, outputs=2).run()
    np.testing.assert_allclose(y, x * mask / (1 - ratio), rtol=1e-6)
    assert abs(mask.mean() - (1 - ratio)) <= 0.04 * ratio
