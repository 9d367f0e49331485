"""The rarer forms of attention in ONNX Runtime's domain, and the layers of models with a recurrent state."""

import numpy as np
import pytest

from support import assert_runtimes_agree, from_text, normal, run_onnxruntime
from support.arrays import codes, i32
from support.contrib import gives, matches, model_of, onnxruntime_gives, refuses, sigmoid

MASK = i32([1, 1, 1], [1, 1, 0])


@pytest.mark.parametrize("by_column", [(), (24,)])
@pytest.mark.parametrize(
    ("mask", "past", "attributes"),
    [
        (None, None, {}),
        (i32(3, 2), None, {"scale": 0.2}),
        (MASK, None, {"mask_filter_value": -3.0}),
        (None, normal(2, 2, 2, 5, 4), {"unidirectional": 1, "outputs": 2}),
    ],
)
def test_qattention(by_column, mask, past, attributes):
    weights, scale = codes(10, 24, dtype=np.int8) // 2, np.asarray(0.005 + np.abs(normal(*by_column)) / 300)
    zeros = [None, None] if mask is None else [np.uint8(128), np.zeros(by_column, np.int8)]
    inputs = [codes(2, 3, 10), weights, normal(24), np.float32(0.01), scale, mask, *zeros, past]
    matches("QAttention", *inputs, num_heads=2, constant=[1, 2, 4], **attributes)


@pytest.mark.parametrize("has_beams", [False, True])
def test_decoder_masked_self_attention(has_beams):
    q, k, v = (normal(4, 1, 8, seed=seed) for seed in range(3))
    past = [np.pad(normal(4, 2, 3, 4, seed=seed), [(0, 0), (0, 0), (0, 3), (0, 0)]) for seed in range(2)]
    mask = np.tile(i32([1, 0, 1, 1], [1, 1, 1, 1]), (2, 1))
    beams = [i32(2), codes(2, 2, 6).astype(np.int32) % 2] if has_beams else [None, None]
    options = {"num_heads": 2, "past_present_share_buffer": 1}
    rest = [mask, normal(1, 2, 1, 4), *past, i32(3), *beams, normal(24)]
    expected = onnxruntime_gives(
        "MultiHeadAttention", q, k, v, rest[-1], *rest[:5], beams[1], outputs=3, num_heads=2
    )[:1]
    gives(expected, "DecoderMaskedMultiHeadAttention", q, k, v, *rest, **options)
    gives(
        expected,
        "DecoderMaskedMultiHeadAttention",
        np.concatenate([q, k, v], 2),
        None,
        None,
        *rest,
        **options,
    )


def test_decoder_masked_cross_attention():
    inputs = normal(2, 1, 8), normal(2, 2, 3, 4), normal(2, 2, 3, 4, seed=1), MASK
    matches("DecoderMaskedMultiHeadAttention", *inputs, num_heads=2, scale=0.3)


@pytest.mark.parametrize(
    ("packed", "padded"),
    [
        (
            "PackedAttention<num_heads=2>(tokens, w, bias, offsets, ends, extra)",
            "Attention<num_heads=2>(x, w, bias, counts, , extra)",
        ),
        (
            "PackedMultiHeadAttention<num_heads=2, scale=0.3>"
            "(tokens, tokens, tokens, bias, offsets, ends, extra)",
            "MultiHeadAttention<num_heads=2, scale=0.3>(x, x, x, bias, counts, extra)",
        ),
    ],
)
def test_packing_mode_gives_what_the_padded_batch_does(packed, padded):
    constants = {"w": normal(8, 24) / 3, "bias": normal(24), "extra": normal(1, 2, 4, 4)}
    feeds = {"x": normal(3, 4, 8), "counts": i32(1, 2, 4)}

    def model(body):
        return from_text(f"g (float[b,s,8] x, int32[b] counts) => (y) {{ {body} }}", constants)

    y = run_onnxruntime(model(f"y = com.microsoft.{padded}"), feeds)["y"]
    body = f"""tokens, offsets, ends, longest = com.microsoft.RemovePadding(x, counts)
        z = com.microsoft.{packed}
        y = com.microsoft.RestorePadding(z, offsets)"""
    assert_runtimes_agree(model(body), feeds, [y * (np.arange(4)[:, None] < feeds["counts"][:, None, None])])


def test_remove_padding():
    x, offsets = normal(3, 4, 2), i32([0, 4, 5, 8], [9, 10, 11, 1], [2, 3, 6, 7])
    gives(
        [x.reshape(12, 2)[offsets.flat[:7]], offsets, i32(0, 1, 3, 7), i32(4)],
        "RemovePadding",
        x,
        i32(1, 2, 4),
    )


@pytest.mark.parametrize(
    ("is_bidirectional", "before", "after"),
    [
        (1, [0, 1, 2, 2, 2, 2, 3, 3, 3], [0, 5, 6, 6, 6, 6, 7, 7, 7]),
        (0, [0, 1, 2, 3, 4, 4, 5, 5, 6], [0] * 9),
    ],
)
def test_relative_position_bias(is_bidirectional, before, after):
    """Of eight buckets, half are exact, and the others divide the logarithms up to that of 15 evenly."""
    by_head = normal(3, 8)
    distances = np.arange(9) - np.arange(9)[:, None]
    buckets = np.where(distances > 0, np.array(after)[distances], np.array(before)[-distances])
    inputs = by_head.reshape(8, 3), np.int64(9), np.int64(9)
    gives(
        by_head[None, :, buckets],
        "RelativePositionBias",
        *inputs,
        max_distance=15,
        is_bidirectional=is_bidirectional,
    )
    refuses("cannot spread distances", "RelativePositionBias", *inputs, max_distance=2)


def test_gated_relative_position_bias():
    query, query_bias, positions = normal(2, 3, 8), normal(8), normal(1, 2, 3, 3)
    weights, bias, gain = normal(4, 6), normal(6), normal(1, 2, 1, 1)
    projected = (query + query_bias).reshape(2, 3, 2, 4).swapaxes(1, 2) @ weights + bias
    update, reset = (sigmoid(half.sum(-1, keepdims=True)) for half in np.split(projected, 2, -1))
    expected, rest = (
        (update * (reset * gain - 1) + 2) * positions,
        (query_bias, positions, weights, bias, gain),
    )
    gives(expected, "GatedRelativePositionBias", query, *rest, num_heads=2)
    gives(
        expected,
        "GatedRelativePositionBias",
        query.reshape(6, 8),
        *rest,
        i32([0, 1, 2], [3, 4, 5]),
        num_heads=2,
    )


@pytest.mark.parametrize(("fresh", "total"), [(60, 60), (1, 53)])
@pytest.mark.parametrize("do_rotary", [0, 1])
def test_sparse_attention(fresh, total, do_rotary):
    import onnxruntime

    layouts = (
        i32([0, 1, 3, 5, 8], [0, 1, 3, 6, 9]),
        i32([0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]),
    )
    past = [normal(2, 2, 64, 16, seed=seed) * (np.arange(64)[:, None] < total - fresh) for seed in range(2)]
    angles = normal(64, 8)
    inputs = [
        normal(2, fresh, 64),
        normal(2, fresh, 32),
        normal(2, fresh, 32, seed=1),
        *past,
        *layouts,
        i32(total),
        i32(total, total),
    ]
    inputs += [np.cos(angles), np.sin(angles)] * do_rotary
    model, feeds = model_of(
        "SparseAttention",
        *inputs,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        sparse_block_size=16,
        do_rotary=do_rotary,
    )

    # ONNX Runtime needs the past and the present to be one buffer.
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    binding, values = session.io_binding(), {}
    for name, array in feeds.items():
        values[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array.copy())
        binding.bind_ortvalue_input(name, values[name])
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    assert_runtimes_agree(model, feeds, binding.copy_outputs_to_cpu())


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((2, 3, 32), {"num_heads": 2}),
        ((2, 2, 3, 20), {"num_heads": 2, "rotary_embedding_dim": 16, "interleaved": 1, "scale": 1.5}),
    ],
)
def test_multimodal_rotary_embedding(layout, shape, attributes):
    angles = normal(9, 8)
    inputs = normal(*shape), codes(3, 2, 3).astype(np.int64) % 9, np.cos(angles), np.sin(angles)
    matches("MRotaryEmbedding", *inputs, mrope_section=[4, 3, 1], mrope_layout=layout, **attributes)
    refuses(
        "mrope_section",
        "MRotaryEmbedding",
        *inputs,
        mrope_section=[4, 3, 2],
        mrope_layout=layout,
        **attributes,
    )


def test_causal_convolution():
    weights, bias = normal(6, 1, 3), normal(6)
    matches("CausalConvWithState", normal(2, 6, 5), weights, outputs=2, ndim=1, state_window=0)
    matches(
        "CausalConvWithState",
        normal(2, 6, 1),
        weights,
        bias,
        normal(2, 6, 4),
        outputs=2,
        activation="silu",
        dilation=2,
    )
    matches(
        "CausalConvWithState",
        normal(2, 5, 2, 3),
        weights,
        bias,
        normal(2, 2, 2, 3),
        outputs=2,
        channels_last=1,
    )
    refuses(
        "state_window must be 0; export",
        "CausalConvWithState",
        normal(2, 6, 5),
        weights,
        outputs=2,
        state_window=2,
    )


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("queries", "keys", "states"), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (4, 1, 2)])
def test_linear_attention(rule, queries, keys, states):
    decay = -np.abs(normal(2, 5, states * (3 if rule == "gated" else 1))) if "gated" in rule else None
    beta = sigmoid(normal(2, 5, states)) if "delta" in rule else None
    inputs = (
        normal(2, 5, queries * 3),
        normal(2, 5, keys * 3, seed=1) / 2,
        normal(2, 5, states * 4),
        normal(2, states, 3, 4),
    )
    matches(
        "LinearAttention",
        *inputs,
        decay,
        beta,
        outputs=2,
        q_num_heads=queries,
        kv_num_heads=states,
        update_rule=rule,
        chunk_size=16,
    )


@pytest.mark.parametrize("tokens", [(2, 3), (6,)])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("by_feature", "attributes"),
    [
        ((), {"scale": 0.7}),
        ((), {"gate_activation": "softplus", "beta_activation": "sigmoid", "qk_l2_norm": 1}),
        ((8,), {"gate_activation": "sigmoid", "gate_lower_bound": -2.0, "qk_l2_norm": 1}),
    ],
)
def test_gated_delta_net(tokens, is_packed, by_feature, attributes):
    heads = [normal(*tokens, 2, 8), normal(*tokens, 2, 8, seed=1) / 4, normal(*tokens, 4, 6)]
    if is_packed:
        heads = [np.concatenate([part.reshape(*tokens, -1) for part in heads], -1), None, None]
    gates = [normal(4), normal(4, *by_feature, seed=1)] if "gate_activation" in attributes else []
    inputs = [
        *heads,
        None,
        -np.abs(normal(*tokens, 4, *by_feature)),
        sigmoid(normal(*tokens, 4)),
        normal(2, 4, 6, 8),
        *gates,
    ]
    matches("GatedDeltaNet", *inputs, outputs=2, **attributes)


def test_gates():
    x, gate = normal(2, 3, 8), normal(2, 3, 8, seed=1)
    matches("LinearAttentionGate", 30 * x, normal(8), -np.abs(normal(8)), gate, outputs=2)
    matches("LinearAttentionGate", x, normal(8), normal(8))
    matches("GatedAdd", x, gate, normal(2, 3, 1))
    gives(x + gate * sigmoid(x @ normal(8, 1)), "GatedAdd", x, gate, x, normal(8, 1))
    matches("GatedRMSNorm", x, normal(4), gate)
    matches("GatedRMSNorm", x, normal(8), gate, activation="sigmoid", epsilon=0.1)
