"""Seeded random float32 models: `random_graph(seed)` gives the same one every time."""

from dataclasses import dataclass

import numpy as np
import onnx

from . import arithmetic, indexing, layers, movement, sequences
from .draft import MOST_ELEMENTS, Draft, shape_of

# Each step adds a few nodes after a value. The numbers are their relative frequencies.
STEPS = {
    layers.conv: 24,
    layers.conv_transpose: 4,
    layers.pool: 7,
    layers.squeeze_excite: 2,
    layers.residual_block: 5,
    layers.inverted_residual: 7,
    layers.recurrent: 3,
    layers.dense: 7,
    layers.gemm: 3,
    layers.matmul: 3,
    layers.attention: 8,
    arithmetic.activation: 6,
    arithmetic.with_constant: 5,
    arithmetic.with_value: 8,
    arithmetic.long_chain: 1,
    arithmetic.curve: 1,
    arithmetic.reduction: 2,
    arithmetic.softmax: 2,
    arithmetic.spelt_norm: 3,
    arithmetic.layer_norm: 3,
    arithmetic.batch_norm: 2,
    arithmetic.group_norm: 2,
    movement.transpose: 5,
    movement.there_and_back: 2,
    movement.reshape: 6,
    movement.channel_shuffle: 1,
    movement.slice_: 3,
    movement.gather: 1,
    movement.concat: 5,
    movement.split: 4,
    movement.pad: 3,
    movement.repeat: 1,
    movement.resize: 3,
}
# Other formats and backends lack some of these.
ALL_STEPS = STEPS | {
    indexing.scan: 2,
    indexing.top_k: 2,
    indexing.gather_elements: 2,
    indexing.scatter: 2,
    indexing.blocks: 3,
    indexing.lp_pool: 1,
    indexing.grid_sample: 2,
    indexing.embedding: 1,
    sequences.masked_attention: 14,
    sequences.branches: 3,
    sequences.loop: 3,
}


@dataclass
class RandomGraph:
    model: onnx.ModelProto
    feeds: list[dict[str, np.ndarray]]  # Two sets of inputs, which differ in size on every symbolic axis.


def first_shape(g, symbolic):
    def size(choices, probability):
        return g.sample(choices, 2) if symbolic and g.chance(probability) else g.choice(choices)

    while True:
        batch, channels = size([1, 2, 3], 0.7), g.choice(layers.CHANNELS)
        kind = g.choices(["rows", "tokens", "signal", "image", "volume"], [2, 5, 2, 10, 1])[0]
        if kind == "rows":
            shape = shape_of(size([1, 2, 5, 7, 13, 64], 0.7), g.choice([channels, 100, 257, 600]))
        elif kind == "tokens":
            shape = shape_of(batch, size([1, 2, 5, 7, 16, 17, 33, 70], 0.7), channels)
        else:
            count, longest = {"signal": (1, 70), "image": (2, 32), "volume": (3, 7)}[kind]
            shape = shape_of(batch, channels, *(size(range(1, longest), 0.3) for _ in range(count)))
        if shape.prod(axis=0).max() <= MOST_ELEMENTS // 2:
            return shape


def random_graph(seed, *, steps=STEPS, symbolic=True):
    """`steps` is a part of `ALL_STEPS`."""
    g = Draft(seed)
    x = g.input(first_shape(g, symbolic and g.chance(0.75)))
    ends = []
    for _ in range(g.randint(2, 9)):
        if g.values and g.chance(0.15):
            ends.append(x)
            x = g.choice(g.values)
        result = None
        while result is None:
            result = g.attempt(g.choices(list(steps), list(steps.values()))[0], x)
        x = result
    exposed = [value for value in g.values if g.chance(0.04)]
    outputs = {value.name: value for value in [x, *ends, *exposed]}
    return RandomGraph(g.model(outputs.values()), [g.feed(0), g.feed(1)])
