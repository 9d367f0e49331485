"""Caches that are shared, reordered, sliding or quantised, in ONNX Runtime's attention operators."""

import ml_dtypes
import numpy as np
import pytest

import planish
from support import assert_close, assert_runtimes_agree, normal, one_node, run, run_onnxruntime
from support.arrays import i32

HEADS, KEY_HEADS, SIZE, CAPACITY, USED = 4, 2, 16, 7, 3
WIDTH = HEADS * SIZE


def microsoft(op, *inputs, **attributes):
    return one_node(f"com.microsoft::{op}", *inputs, num_heads=HEADS, **attributes)


def buffer(*batch, seed=0):
    """With zeros in the rows that are not in use."""
    return normal(*batch, HEADS, CAPACITY, SIZE, seed=seed) * (np.arange(CAPACITY) < USED)[:, None]


@pytest.mark.parametrize(("length", "beams"), [(1, 3), (1, 1), (2, 0)])
def test_multi_head_attention_in_a_shared_buffer(length, beams):
    q, k, v = (normal(6, length, WIDTH, seed=seed) for seed in range(3))
    mask = np.int32(normal(6, USED + length) > -1)
    inputs = [q, k, v, normal(3 * WIDTH), mask, None]
    buffers = [buffer(6, seed=seed) for seed in range(2)]
    pasts = [each[:, :, :USED] for each in buffers]
    sources = None
    if beams:
        sources = np.random.default_rng(0).integers(beams, size=(6 // beams, beams, CAPACITY), dtype=np.int32)
    model, feeds = microsoft("MultiHeadAttention", *inputs, *buffers, i32(USED), sources, outputs=3)
    if beams:
        assert_runtimes_agree(model, feeds)
        return
    # ONNX Runtime's CPU provider has a shared buffer only with beams.
    expected = run_onnxruntime(*microsoft("MultiHeadAttention", *inputs, *pasts, outputs=3))
    for name in ("y1", "y2"):
        expected[name] = np.pad(expected[name], [(0, 0), (0, 0), (0, CAPACITY - USED - length), (0, 0)])
    assert_runtimes_agree(model, feeds, expected)


@pytest.mark.parametrize(
    ("used", "source", "cause"), [(7, 0, "cannot follow 7"), (-1, 0, "follow -1"), (3, 2, "range")]
)
def test_positions_in_a_shared_buffer_are_checked(used, source, cause):
    x, sources = normal(2, 1, WIDTH), np.full((1, 2, CAPACITY), source, np.int32)
    with pytest.raises(planish.Error, match=cause):
        run(
            *microsoft(
                "MultiHeadAttention", x, x, x, None, None, None, buffer(2), buffer(2), i32(used), sources
            )
        )


def test_attention_in_a_shared_buffer_is_attention_on_its_used_rows():
    inputs, past = [normal(2, 2, 8), normal(8, 3 * WIDTH) / 3, normal(3 * WIDTH), None], buffer(2, 2)
    expected = run_onnxruntime(
        *microsoft("Attention", *inputs, past[..., :USED, :], outputs=2, unidirectional=1)
    )
    expected["y1"] = np.pad(expected["y1"], [(0, 0)] * 3 + [(0, CAPACITY - USED - 2), (0, 0)])
    shared = microsoft(
        "Attention", *inputs, past, None, i32(USED), outputs=2, unidirectional=1, past_present_share_buffer=1
    )
    assert_runtimes_agree(*shared, expected)


@pytest.mark.parametrize("width", [0, 8])
def test_attention_rotates_as_gpt_neox_does(width):
    """ONNX Runtime's CPU provider lacks do_rotary, but RotaryEmbedding does the same from tables."""
    x, weights, bias = normal(1, 2, 8), normal(8, 3 * WIDTH) / 3, normal(3 * WIDTH)
    past = normal(2, 1, HEADS, USED, SIZE)
    rotated = width or SIZE
    angles = np.float32(np.arange(USED + 2)[:, None] * 10000 ** (-np.arange(0, rotated, 2) / rotated))
    tables = [np.cos(angles), np.sin(angles)]
    q, k, v = np.split(x @ weights + bias, 3, axis=2)
    q, k = (
        run_onnxruntime(
            *microsoft("RotaryEmbedding", each, np.array([USED]), *tables, rotary_embedding_dim=rotated)
        )["y0"]
        for each in (q, k)
    )
    y, key, value = run_onnxruntime(
        *microsoft("MultiHeadAttention", q, k, v, None, None, None, *past, outputs=3, unidirectional=1)
    ).values()
    attributes = {"unidirectional": 1, "do_rotary": 1, "rotary_embedding_dim": width}
    assert_runtimes_agree(
        *microsoft("Attention", x, weights, bias, None, past, outputs=2, **attributes),
        [y, np.stack([key, value])],
    )


def step(length, pasts, totals, *rest, **attributes):
    q = normal(len(totals), length, WIDTH, seed=sum(totals))
    k, v = (normal(len(totals), length, KEY_HEADS * SIZE, seed=sum(totals) + seed) for seed in (1, 2))
    lengths = [i32(*totals) - 1, np.array(max(totals), np.int32)]
    return microsoft(
        "GroupQueryAttention",
        q,
        k,
        v,
        *pasts,
        *lengths,
        *rest,
        outputs=3,
        kv_num_heads=KEY_HEADS,
        **attributes,
    )


@pytest.mark.parametrize("window", [3, CAPACITY])
@pytest.mark.parametrize(
    ("length", "totals"), [(1, [2, 8, 12, 13, 30]), (4, [4, 4]), (11, [11]), (3, [9]), (9, [25])]
)
def test_a_sliding_cache(window, length, totals, optimize):
    pasts = [normal(len(totals), KEY_HEADS, CAPACITY, SIZE, seed=seed) for seed in range(2)]
    angles, bias = normal(32, SIZE // 2), normal(1, HEADS, length, max(totals))
    attributes = {"sliding_window_cache": 1, "local_window_size": window, "do_rotary": 1}
    model, feeds = step(length, pasts, totals, np.cos(angles), np.sin(angles), None, bias, **attributes)
    actual, expected = run(model, feeds, optimize=optimize), run_onnxruntime(model, feeds)
    for entry, total in enumerate(totals):
        resident = total
        while resident > CAPACITY:
            resident -= CAPACITY - window + 1
        assert_close(actual["y0"][entry], expected["y0"][entry])
        for name in ("y1", "y2"):
            assert actual[name].shape == expected[name].shape
            assert_close(actual[name][entry, :, :resident], expected[name][entry, :, :resident])


@pytest.mark.parametrize(("length", "used"), [(3, 0), (1, USED)])
@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_cache(bits, kind, length, used):
    stored = np.random.default_rng(0).integers(
        256, size=(2, 2, KEY_HEADS, used, SIZE * bits // 8), dtype=np.uint8
    )
    shape = (1,) if kind == "PER_TENSOR" else (1, KEY_HEADS, 1, SIZE)
    scales = [(3 + abs(normal(*shape, seed=seed))) / 2**bits for seed in range(2)]
    pasts = stored.view(np.int8) if bits == 8 else stored
    attributes = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    assert_runtimes_agree(*step(length, pasts, [used + length] * 2, *[None] * 5, *scales, **attributes))


def test_a_float8_cache_holds_rounded_rows():
    """ONNX Runtime's CPU provider has none."""
    float8, scale = ml_dtypes.float8_e4m3fn, np.float32([0.25])
    past = normal(1, KEY_HEADS, USED, SIZE).astype(float8)
    attributes = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}
    model, feeds = step(1, [past, past], [USED + 1], *[None] * 5, scale, scale, **attributes)
    plain, plain_feeds = step(1, [past.astype(np.float32) * scale] * 2, [USED + 1])
    for name in ("x1", "x2"):
        plain_feeds[name] = (feeds[name] / scale).astype(float8).astype(np.float32) * scale
    y, *presents = run_onnxruntime(plain, plain_feeds).values()
    assert_runtimes_agree(model, feeds, [y, *((each / scale).astype(float8) for each in presents)])


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("columns", [1, USED])
@pytest.mark.parametrize("form", ["mask", "bias", "grouped"])
def test_a_mask_that_is_too_short_for_a_cache_is_refused(form, columns, optimize):
    x, bias = normal(1, 1, WIDTH), normal(1, HEADS, 1, columns)
    if form == "grouped":
        model, feeds = step(1, [normal(1, KEY_HEADS, CAPACITY, SIZE)] * 2, [USED + 1], None, None, None, bias)
    else:
        masks = [np.ones((1, columns), np.int32), None] if form == "mask" else [None, bias]
        past = [buffer(1), buffer(1), i32(USED)]
        model, feeds = microsoft("MultiHeadAttention", x, x, x, None, *masks, *past, outputs=3)
    with pytest.raises(planish.Error, match=f"of {columns} columns is too short for {USED + 1} keys"):
        planish.build(model, optimize=optimize).run(feeds)
