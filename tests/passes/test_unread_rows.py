"""Seeded chains of layers that end in a Slice or a Gather, with and without the passes."""

import numpy as np
import pytest

import planish
from support import assert_close, from_text

CHANNELS = 4
FAR = 2**62


def random_layer(rng, i, constants):
    def weights(*shape):
        constants[f"w{i}"] = (rng.standard_normal(shape) / 3).astype(np.float32)
        return f"w{i}"

    def window():
        kernel = rng.integers(1, 4, 2)
        settings = (
            f"strides = {rng.choice([1, 1, 2], 2).tolist()}, dilations = {rng.choice([1, 1, 2], 2).tolist()}"
        )
        pads = f"pads = {(rng.integers(0, 3, 4) * (kernel.max() > 1)).tolist()}"
        return f"Conv <{settings}, {pads}> (x{i}, {weights(CHANNELS, CHANNELS, *kernel)})"

    makers = [
        window,
        window,
        lambda: f"Conv <strides = [2, 2]> (x{i}, {weights(CHANNELS, CHANNELS, 1, 1)})",
        lambda: f"Tanh(x{i})",
        lambda: f"Mul(x{i}, {weights(CHANNELS, 1, 1)})",
        lambda: f"Softmax <axis = {rng.integers(1, 4)}> (x{i})",
        lambda: f"Transpose <perm = [0, 1, 3, 2]> (x{i})",
        lambda: f"CumSum(x{i}, two)",
        lambda: f"Pad(x{i}, pads)",
    ]
    return f"x{i + 1} = {makers[rng.integers(len(makers))]()}"


def random_selection(rng, data, constants):
    if rng.random() < 0.3:
        constants["indices"] = rng.choice([0, -1], [(), (1,), (2,)][rng.integers(3)])
        return f"Gather <axis = {rng.integers(4)}> ({data}, indices)"
    count = rng.integers(1, 3)
    constants["starts"] = rng.choice([0, 0, 1, 2, 5, -1, -3, -FAR], count)
    constants["ends"] = rng.choice([1, 3, 6, -1, -2, FAR, FAR], count)
    constants["axes"] = rng.permutation(4)[:count] if rng.random() < 0.3 else rng.permutation([2, -1])[:count]
    constants["steps"] = rng.choice([1, 1, 2, 3], count)
    return f"Slice({data}, starts, ends, axes, steps)"


@pytest.mark.parametrize("seed", range(8))
def test_selections_keep_their_answers(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        constants = {"two": 2, "pads": [0, 0, 0, 1, 0, 0, 2, 0]}
        depth = rng.integers(1, 4)
        body = " ".join(random_layer(rng, i, constants) for i in range(depth))
        selection = random_selection(rng, f"x{depth}", constants)
        shape = (2, CHANNELS, *rng.integers(30, 36, 2).tolist())
        sizes = ",".join(map(str, shape)) if rng.random() < 0.6 else f"n,{CHANNELS},h,w"
        model = from_text(f"g (float[{sizes}] x0) => (y) {{ {body} y = {selection} }}", constants)
        inputs = {"x0": rng.standard_normal(shape, np.float32)}
        expected = planish.build(model, optimize=False).run(inputs)["y"]
        assert_close(planish.build(model).run(inputs)["y"], expected, where=f"{body} {selection} {constants}")
