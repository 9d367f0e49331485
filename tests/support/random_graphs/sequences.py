"""Attention with the masks that exporters build, the heads that read it, and control flow."""

import numpy as np
from onnx import TensorProto, helper

from .draft import Value, need, shape_of
from .layers import linear

LOWEST = float(np.finfo(np.float32).min)


def positions(g, x):
    return g.helper("Range", g.ints(0), g.helper("Squeeze", g.size(x, 1)), g.ints(1))


def live_tokens(g, x):
    """Bool, [batch, tokens]. The first token is always live."""
    drawn = g.helper("Greater", g.input(x.shape[:2]), g.choice([-1.0, 0.5]))
    return g.helper("Or", drawn, g.helper("Equal", positions(g, x), g.ints(0)))


def causal_bias(g, x):
    if g.opset >= 14 and g.chance(0.4):
        square = g.helper("Concat", g.size(x, 1), g.size(x, 1), axis=0)
        return g.helper("Trilu", g.helper("Expand", LOWEST, square), g.ints(1))
    keys = positions(g, x)
    queries = g.helper("Unsqueeze", keys, g.ints([1]))
    seen = g.helper("LessOrEqual", keys, queries)
    if g.chance(0.3):
        seen = g.helper(
            "And", seen, g.helper("Greater", keys, g.helper("Sub", queries, g.ints(g.randint(1, 9))))
        )
    return g.helper("Where", seen, 0.0, LOWEST)


def rotate(g, x):
    half = x.fixed(-1) // 2
    first, second = (
        g.op("Slice", x, g.ints([start]), g.ints([start + half]), g.ints([3]), shape=x.resized(3, half))
        for start in (0, half)
    )
    angles = g.input(x.shape[2:])
    turned = g.op("Concat", g.op("Neg", second), first, shape=x.shape, axis=-1)
    return g.op("Add", g.op("Mul", x, g.op("Cos", angles)), g.op("Mul", turned, g.op("Sin", angles)))


def masked_attention(g, x):
    need(x.rank == 3)
    heads, width = g.choice([1, 2, 4]), g.choice([4, 8, 16])
    x = g.op("Tanh", x)
    q, k, v = (
        g.transpose(
            g.reshape(linear(g, x, heads * width), shape_of(*x.shape[:2], heads, width)), [0, 2, 1, 3]
        )
        for _ in range(3)
    )
    if g.chance(0.3):
        q, k = rotate(g, q), rotate(g, k)
    scores = g.op("MatMul", q, g.transpose(k, [0, 1, 3, 2]), shape=q.resized(3, x.shape[1]))
    scores = g.op("Mul", scores, width**-0.5)
    live = live_tokens(g, x)
    keys = g.helper("Unsqueeze", live, g.ints([1, 2]))
    mask = g.choice(
        [
            lambda: causal_bias(g, x),
            lambda: g.helper("Where", keys, 0.0, LOWEST),
            lambda: g.helper("Where", keys, causal_bias(g, x), LOWEST),
            lambda: g.helper("Add", g.helper("Where", keys, 0.0, LOWEST), causal_bias(g, x)),
        ]
    )()
    # No other step may read the masked scores, whose sums would overflow.
    weights = g.op("Softmax", g.helper("Add", scores, mask), shape=scores.shape, axis=-1)
    y = g.transpose(g.op("MatMul", weights, v, shape=v.shape), [0, 2, 1, 3])
    y = g.op("Add", linear(g, g.reshape(y, x.resized(2, heads * width)), x.fixed(2)), x)
    return g.choice([lambda *_: y, first_token, masked_sum])(g, y, live)


def first_token(g, x, _live):
    return g.op("Gather", x, g.ints(0), shape=x.shape[[0, 2]], axis=1)


def masked_sum(g, x, live):
    weights = g.helper("Unsqueeze", g.helper("Cast", live, to=1), g.ints([2]))
    total = g.reduce("ReduceSum", g.op("Mul", x, weights), [1], keepdims=0)
    return g.op("Div", total, float(x.shape[1].max()))


def subgraph(g, build, inputs=()):
    """Of the nodes that `build` adds. It returns the names of the outputs."""
    node_count, value_count = len(g.nodes), len(g.values)
    outputs = [helper.make_empty_tensor_value_info(name) for name in build()]
    graph = helper.make_graph(g.nodes[node_count:], g.fresh_name(), inputs, outputs)
    del g.nodes[node_count:], g.values[value_count:]
    return graph


def layer_of_same_shape(g, x):
    return g.op("Tanh", linear(g, x, x.fixed(-1))).name


def branches(g, x):
    need(x.rank > 0 and x.fixed(-1) < 100)
    condition = g.helper("Greater", g.input(shape_of(1)), 0.0)
    then, otherwise = (subgraph(g, lambda: [layer_of_same_shape(g, x)]) for _ in range(2))
    return g.op("If", condition, shape=x.shape, then_branch=then, else_branch=otherwise)


def loop(g, x):
    """It carries its weights unchanged, as converted recurrent layers do."""
    need(x.rank > 0 and x.fixed(-1) < 100)
    turn, goes_on, state, weights = (g.fresh_name() for _ in range(4))

    def body():
        product = g.op("MatMul", Value(state, x.shape), weights, shape=x.shape)
        following = g.op("Tanh", g.op("Add", product, g.op("Sigmoid", x)))
        return [g.helper("Identity", goes_on), following.name, g.helper("Identity", weights)]

    inputs = [
        helper.make_tensor_value_info(turn, TensorProto.INT64, []),
        helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
        *(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (state, weights)),
    ]
    size = x.fixed(-1)
    given = [g.ints(g.randint(0, 3)), g.constant(True, bool), x, g.weights(size, size, fan_in=size)]
    return g.value(g.emit("Loop", given, 2, body=subgraph(g, body, inputs))[0], x.shape)
