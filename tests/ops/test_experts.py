"""MoE and QMoE."""

import numpy as np
import pytest

import planish
from support import assert_close, assert_runtimes_agree, from_nodes, node, normal
from support.arrays import codes, floats
from support.compare import compiled_bytes
from support.contrib import gives, matches, model_of, onnxruntime_gives, refuses, sigmoid, softmax

EXPERTS, HIDDEN, INNER = 5, 32, 64
X, LOGITS = normal(2, 3, HIDDEN), normal(6, EXPERTS)
W1, W2, W3 = (
    0.2 * normal(EXPERTS, *shape, seed=i)
    for i, shape in enumerate([(INNER, HIDDEN), (HIDDEN, INNER), (INNER, HIDDEN)])
)
B1, B2, B3 = normal(EXPERTS, INNER), normal(EXPERTS, HIDDEN), normal(EXPERTS, INNER, seed=1)
GATED = 0.2 * normal(EXPERTS, 2 * INNER, HIDDEN)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def mixture(expert, weights):
    """Every expert on every token. `expert(tokens, index)` is all but the last layer."""
    tokens = X.reshape(-1, HIDDEN)
    results = np.stack([expert(tokens, i) @ W2[i].T for i in range(EXPERTS)], 1)
    return (weights[..., None] * results).sum(1).reshape(X.shape).astype(np.float32)


def only_the_best(k, weights):
    return np.where(np.sort(LOGITS)[:, [-k]] <= LOGITS, weights, 0)


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
@pytest.mark.parametrize(("k", "normalises"), [(1, 0), (2, 0), (2, 1), (EXPERTS, 1)])
def test_moe(activation, k, normalises):
    attributes = {"k": k, "normalize_routing_weights": normalises, "activation_type": activation}
    matches("MoE", X, LOGITS, W1, B1, W2, B2, constant=range(2, 6), **attributes)


@pytest.mark.parametrize(
    "settings", [{}, {"swiglu_limit": 0.7, "activation_alpha": 1.702, "activation_beta": 1.0}]
)
def test_swiglu_with_weights_that_are_inputs(settings):
    matches("MoE", X[0], LOGITS[:3], GATED, normal(EXPERTS, 2 * INNER), W2, k=2, **SWIGLU, **settings)


def test_halves():
    inputs = [array.astype(np.float16) for array in (X, LOGITS, W1, B1, W2, B2)]
    matches("MoE", *inputs, k=2, constant=range(2, 6), tolerance=4e-3)


def test_among_equal_scores_the_last_expert_wins():
    matches("MoE", X, np.round(LOGITS), W1, None, W2, k=2)


def test_the_older_shapes_of_the_weights():
    matches("MoE", X, LOGITS, W1.reshape(W2.shape), B1, W2.reshape(W1.shape), k=2)


def test_forms_that_onnxruntime_runs_only_on_a_gpu():
    weights = only_the_best(2, softmax(LOGITS))

    def check(activation, first, third=None, **attributes):
        expected = mixture(lambda x, i: activation(x @ W1[i].T, x @ W3[i].T), weights)
        gives(expected, "MoE", X, LOGITS, first, None, W2, None, third, k=2, **attributes)

    halves = np.concatenate([W1, W3], 1)
    for activation in ("silu", "swiglu"):
        check(lambda gate, up: gate * sigmoid(gate) * up, W1, W3, activation_type=activation)
    check(lambda gate, _: np.maximum(gate, 0) ** 2, W1, activation_type="relu2")
    check(
        lambda gate, up: gate * sigmoid(1.5957691 * (gate + 0.044715 * gate**3)) * up,
        halves,
        activation_type="geglu",
        swiglu_fusion=2,
    )
    check(
        lambda gate, up: np.minimum(gate * sigmoid(gate), 0.5) * up.clip(-0.5, 0.5),
        halves,
        activation_type="swiglu",
        swiglu_fusion=2,
        swiglu_limit=0.5,
        swiglu_limit_after_activation=1,
    )
    expected = mixture(lambda x, i: (x @ W1[i].T + B1[i]) * (x @ W3[i].T + B3[i]), weights)
    gives(expected, "MoE", X, LOGITS, W1, B1, W2, None, W3, B3, k=2, activation_type="identity")


def test_the_sparse_mixer_shares_weight_only_among_close_scores():
    logits = np.tile(floats([1, 5, 4.95, 0, 4], [3, 0, 2, 1.99, 0]), (3, 1))
    weights = np.tile([[0, sigmoid(0.05), 1, 0, 0], [1, 0, sigmoid(0.01), 0, 0]], (3, 1))
    expected = mixture(lambda x, i: np.maximum(x @ W1[i].T, 0), weights)
    gives(expected, "MoE", X, logits, W1, None, W2, k=2, use_sparse_mixer=1)


def test_an_expert_that_is_not_chosen_is_not_read():
    logits, spoilt = LOGITS.copy(), W1.copy()
    logits[:, 1], spoilt[1] = -9, np.nan
    expected = onnxruntime_gives("MoE", X, logits, W1, None, W2, k=2)
    gives(expected, "MoE", X, logits, spoilt, None, W2, k=2, constant=[2, 4])


@pytest.mark.parametrize("tokens", [0, 1, 40])
def test_sizes_may_be_symbolic(tokens):
    inputs = {"x": (np.float32, ["batch", "length", "hidden"]), "logits": (np.float32, ["tokens", "experts"])}
    model = from_nodes(
        [node("com.microsoft::MoE", ["x", "logits", "w1", "", "w2"], k=2)], inputs, "y", {"w1": W1, "w2": W2}
    )
    feeds = {"x": normal(1, tokens, HIDDEN), "logits": normal(tokens, EXPERTS)}
    assert_runtimes_agree(model, feeds, None if tokens else [feeds["x"]])


def quantised(columns, depth, bits, block):
    """Codes, scales and zero points."""
    blocks = [depth // block] if block else []
    scales = (np.abs(normal(EXPERTS, columns, *blocks)) + 0.5) / 2 ** (bits + 1)
    zeros = [columns, -(-blocks[0] * bits // 8)] if block else [columns * bits // 8]
    return codes(EXPERTS, columns, depth * bits // 8), scales, codes(EXPERTS, *zeros)


def dequantised(stream, scales, bits):
    digits = np.unpackbits(stream, -1, bitorder="little").reshape(*stream.shape[:2], -1, bits)
    values = (digits @ 2 ** np.arange(bits) - 2 ** (bits - 1)).astype(np.float32)
    scales = scales.reshape(*scales.shape[:2], -1)
    return values * scales.repeat(values.shape[2] // scales.shape[2], 2)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [0, 16, 32])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_qmoe(bits, block, has_zero_points):
    (w1, s1, z1), (w2, s2, z2) = (
        quantised(2 * INNER, HIDDEN, bits, block),
        quantised(HIDDEN, INNER, bits, block),
    )
    inputs = [X, LOGITS, w1, s1, normal(EXPERTS, 2 * INNER), w2, s2, B2, None, None, None] + [
        z1,
        z2,
    ] * has_zero_points
    attributes = SWIGLU | {"k": 2, "normalize_routing_weights": 1, "expert_weight_bits": bits}
    # For these, ONNX Runtime rounds the activations. The next test holds them to the usual tolerance.
    tolerance = 2e-2 if (bits == 8 and block) or (bits, block) == (2, 32) else 1e-4
    matches(
        "QMoE",
        *inputs,
        constant=range(2, len(inputs)),
        tolerance=tolerance,
        **attributes,
        **{"block_size": block} if block else {},
    )


@pytest.mark.parametrize(
    ("first", "second", "block"), [(8, 8, 16), (4, 8, 0), (3, 3, 32), (2, 4, 16), (2, 2, 32)]
)
def test_qmoe_is_moe_with_the_dequantised_weights(first, second, block):
    """Without normalised routing weights too, which ONNX Runtime's CPU provider overlooks in QMoE."""
    (w1, s1, _), (w2, s2, _) = quantised(INNER, HIDDEN, first, block), quantised(HIDDEN, INNER, second, block)
    expected = onnxruntime_gives(
        "MoE", X, LOGITS, dequantised(w1, s1, first), B1, dequantised(w2, s2, second), k=2
    )
    bits = {"fc1_expert_weight_bits": first, "fc2_expert_weight_bits": second}
    gives(
        expected, "QMoE", X, LOGITS, w1, s1, B1, w2, s2, k=2, block_size=block, constant=range(2, 7), **bits
    )


LAYERS = [*quantised(INNER, HIDDEN, 4, 32)[:2], None, *quantised(HIDDEN, INNER, 4, 32)[:2]]


@pytest.mark.parametrize("normalises", [0, 1])
def test_weights_apart_from_the_scores_that_choose(normalises):
    inputs = [X, LOGITS, *LAYERS, *[None] * 7, sigmoid(normal(6, EXPERTS, seed=1))]
    matches("QMoE", *inputs, k=3, block_size=32, normalize_routing_weights=normalises)


def test_accuracy_level_4_allows_int8():
    model, feeds = model_of(
        "QMoE", X, LOGITS, *LAYERS, block_size=32, accuracy_level=4, constant=range(2, 7), k=2
    )
    engine = planish.build(model)
    assert_close(engine.run(feeds), planish.build(model, optimize=False).run(feeds), 2e-2)
    assert [step.kernel for step in planish.profile(engine, feeds, runs=1).steps].count(
        "grouped int8 gemm of int4"
    ) == 2


def test_quantised_experts_stay_small():
    (w1, s1, _), (w2, s2, _) = quantised(256, 256, 4, 32), quantised(256, 256, 4, 0)
    model, _ = model_of(
        "QMoE", normal(1, 256), LOGITS[:1], w1, s1, None, w2, s2, block_size=32, constant=range(2, 7)
    )
    assert compiled_bytes(model) < 1.2 * model.ByteSize()


def test_bad_nodes_are_refused():
    refuses("k must lie between 1 and the 5 experts", "MoE", X, LOGITS, W1, None, W2, k=6)
    refuses("do not suit 5 experts with 32 inputs", "MoE", X, LOGITS, W1[..., :9], None, W2)
    refuses("experts of router_probs", "MoE", X, LOGITS[:, :4], W1, None, W2)
    refuses("the rows of", "MoE", X, LOGITS[:5], W1, None, W2)
    refuses("a bias must have the shape [5,64]", "MoE", X, LOGITS, W1, B2, W2)
    refuses("swiglu_fusion must be 1 or 2", "MoE", X, LOGITS, GATED, None, W2, activation_type="swiglu")
    refuses("activation_type", "MoE", X, LOGITS, W1, None, W2, activation_type="tanh")
    refuses("need scales", "QMoE", X, LOGITS, *LAYERS[:-1])
    refuses("blocks of a column", "QMoE", X, LOGITS, *LAYERS, block_size=16)
    for layout in ({"quant_type": "fp4"}, {"weights_prepacked": 1}):
        refuses("export the model for the CPU", "QMoE", X, LOGITS, *LAYERS, **layout)
