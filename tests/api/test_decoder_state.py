"""Decoders as exporters write them, with their caches as a context's state."""

from itertools import pairwise

import numpy as np
import pytest

import planish
from support import assert_close, decoders, from_text, normal
from support.decoders import HEADS, KEY_HEADS, SIZE, STATE, VOCABULARY
from support.onnx_text import refusal

TOKENS = np.random.default_rng(0).integers(2, VOCABULARY, 400)
JUDGED = np.float32(decoders.logits(TOKENS))


def step(first, end, capacity=None):
    return {
        "input_ids": TOKENS[None, first:end],
        "attention_mask": np.int64(np.arange(capacity or end) < end)[None],
    }


def context_for(form, **options):
    return planish.build(decoders.decoder(form)).context(state=STATE, **options)


def kernels(context, inputs):
    return [step.kernel for step in planish.profile(context, inputs, runs=1).steps]


@pytest.fixture(params=["plain", "gqa", "attention"])
def form(request):
    return request.param


def test_steps_of_any_size(form):
    context, ends = context_for(form), [0, 3, 4, 70, 71, 75, 300, 301, 400]
    for first, end in pairwise(ends):
        assert_close(context.run(step(first, end))["logits"][0], JUDGED[first:end])


def test_the_cache_is_extended_in_place_and_no_mask_is_made(form):
    context = context_for(form)
    context.run(step(0, 100))
    profile = planish.profile(context, step(100, 150), runs=2)
    found = [step.kernel for step in profile.steps]
    assert found.count("cache append") == found.count("rotary") == 4
    assert found.count("attention, by tiles") == 2
    assert not [shape for step in profile.steps for shape in step.output_shapes if shape[-2:] == (50, 150)]
    assert_close(context.run(step(100, 101))["logits"][0], JUDGED[100:101])


def test_a_few_tokens_get_the_bits_that_they_get_alone_on_any_threads(form):
    results = []
    for threads, size in ((1, 1), (2, 1), (1, 4), (3, 2)):
        context = context_for(form, threads=threads)
        context.run(step(0, 250))
        results.append(
            np.concatenate([context.run(step(i, i + size))["logits"][0] for i in range(250, 330, size)])
        )
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])


@pytest.mark.parametrize(("cache_type", "unit"), [("fp16", 2**-11), ("int8", 0.5 / 127)])
def test_a_narrow_cache_is_the_rounded_one(form, cache_type, unit):
    exact, narrow = context_for(form), context_for(form, kv_cache_type=cache_type)
    for context in (exact, narrow):
        context.run(step(0, 300))
    assert narrow.workspace_bytes < exact.workspace_bytes
    name = "past_key_values.0.key"
    keys, rounded = exact.get_state()[name], narrow.get_state()[name]
    assert 0 < np.max(np.abs(rounded - keys) / np.abs(keys).max(-1, keepdims=True)) <= unit * 1.001

    # With the rounding of the past taken out, only that of the one new token is left.
    exact.set_state(narrow.get_state())
    assert_close(narrow.run(step(300, 301)), exact.run(step(300, 301)), 8 * unit)
    assert "fp32, fp16 or int8" in str(refusal("invalid_option", context_for, form, kv_cache_type="int4"))


@pytest.mark.parametrize(
    ("dtype", "operator", "tolerance"),
    [
        (
            "float16",
            "Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(q, k, k, , past_k, past_v)",
            2e-3,
        ),
        (
            "float",
            "com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>"
            "(q, k, k, , , , past_k, past_v)",
            1e-4,
        ),
    ],
)
def test_other_caches_grow_in_place_too(dtype, operator, tolerance):
    tensors = f"{dtype}[1,t,16] q, {dtype}[1,t,16] k, {dtype}[1,2,p,8] past_k, {dtype}[1,2,p,8] past_v"
    model = from_text(f"g ({tensors}) => (y, pk, pv) {{ y, pk, pv = {operator} }}", opset=23)
    context = planish.build(model).context(state={"past_k": "pk", "past_v": "pv"})
    judge = planish.build(model, optimize=False).context(state={"past_k": "pk", "past_v": "pv"})
    for count in (70, 1, 9):
        inputs = {name: normal(1, count, 16).astype(context.engine.inputs[0].dtype) for name in "qk"}
        assert kernels(context, inputs).count("cache append") == 2
        assert_close(context.run(inputs), judge.run(inputs), tolerance)


def test_a_shared_buffer_is_written_in_place():
    buffers = "float[1,2,100,8] past_k, float[1,2,100,8] past_v"
    model = from_text(f"""g (float[1,t,16] q, int32[1,n] mask, {buffers}, int32[1] used) => (y, pk, pv) {{
        y, pk, pv = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
            q, q, q, , mask, , past_k, past_v, used) }}""")
    context, judge = (
        planish.build(model, optimize=optimize).context(state={"past_k": "pk", "past_v": "pv"})
        for optimize in (True, False)
    )
    for used, end in pairwise([0, 70, 71, 80]):
        mask = np.int32(np.arange(end) % 5 != 3)[None]
        inputs = {"q": normal(1, end - used, 16, seed=used), "mask": mask, "used": np.int32([used])}
        assert kernels(context, inputs).count("cache append") == 2
        assert_close(context.run(inputs), judge.run(inputs))


def test_a_longer_mask_gives_a_fixed_capacity_whose_spare_rows_are_zero():
    context = context_for("gqa")
    judge = planish.build(decoders.decoder("gqa"), optimize=False).context(state=STATE)
    for first, end, capacity in ((0, 90, 100), (90, 91, 100), (40, 43, 100), (43, 120, 200), (10, 11, 64)):
        assert_close(context.run(step(first, end, capacity))["logits"][0], JUDGED[first:end])
        judge.run(step(first, end, capacity))
        assert_close(context.get_state(), judge.get_state())


def test_sequences_of_different_lengths():
    engine, lengths = planish.build(decoders.decoder("gqa")), np.array([70, 5])
    context = engine.context(state=STATE)
    context.run(
        {
            "input_ids": np.stack([TOKENS[:70]] * 2),
            "attention_mask": np.int64(np.arange(70) < lengths[:, None]),
        }
    )
    for _ in range(3):
        mask = np.int64(np.arange(lengths.max() + 1) <= lengths[:, None])
        logits = context.run({"input_ids": TOKENS[lengths, None], "attention_mask": mask})["logits"]
        assert_close(logits[:, 0], JUDGED[lengths])
        lengths += 1


@pytest.mark.parametrize("optimize", [True, False])
def test_truncating_takes_tokens_back(optimize):
    context = planish.build(decoders.decoder(), optimize=optimize).context(state=STATE)
    context.run(step(0, 100))
    for name in STATE:
        context.truncate_state(name, -2, 60)
    assert context.get_state()[name].shape == (1, KEY_HEADS, 60, SIZE)
    for arguments, words in (
        ((2, 61), "60 positions along axis 2"),
        ((4, 0), "no axis 4"),
        ((3, 1), "must be"),
    ):
        error = refusal("invalid_input", context.truncate_state, name, *arguments)
        assert name in str(error) and words in str(error)
    assert_close(context.run(step(60, 70))["logits"][0], JUDGED[60:70])


def merged_context():
    engine = planish.build(decoders.merged_decoder())
    names = [info.name for info in engine.inputs if "past" in info.name]
    return engine.context(state={name: name.replace("past_key_values", "present") for name in names})


def merged_step(i, states):
    inputs = {"input_ids": TOKENS[None, i : i + 1], "encoder_hidden_states": np.float32(states[None])}
    return inputs | {"use_cache_branch": np.array([i > 0])}


def test_a_merged_decoder_keeps_its_encoders_cache_and_its_first_branch_starts_afresh():
    context = merged_context()
    for source, length in (([4, 5, 6], 70), ([7, 8], 5)):
        states = decoders.encoded(source)
        expected = np.float32(decoders.logits(TOKENS[:length], states))
        for i in range(length):
            assert_close(context.run(merged_step(i, states))["logits"][0], expected[i : i + 1])
        assert context.get_state()["past_key_values.0.encoder.key"].shape == (1, HEADS, len(source), SIZE)
        assert context.get_state()["past_key_values.0.decoder.key"].shape[2] == length


def test_a_merged_decoder_extends_its_cache_in_place():
    context, states = merged_context(), decoders.encoded([4, 5, 6])
    context.run(merged_step(0, states))
    assert kernels(context, merged_step(1, states)).count("cache append") == 4


def test_a_branch_that_reads_a_cache_otherwise_keeps_it_a_tensor():
    text = """g (float[1,n,2] past, float[1,1,2] x, bool grows) => (present) {
        present = If(grows) <then_branch = a () => (longer) { longer = Concat<axis = 1>(past, x) },
                             else_branch = b () => (negated) { negated = Neg(past) }>
    }"""
    context = planish.build(from_text(text)).context(state={"past": "present"})
    for value, grows in ((1, True), (2, True), (0, False), (3, True)):
        context.run({"x": np.full((1, 1, 2), value, np.float32), "grows": np.array(grows)})
    assert context.get_state()["past"][0, :, 0].tolist() == [-1, -2, 3]


def test_an_error_names_the_axis_that_nothing_gave_a_size():
    context = planish.build(
        from_text("g (float[2,3] x, float[rows,units] h) => (n) { n = MatMul(x, h) }")
    ).context(state={"h": "n"})
    error = refusal("invalid_input", context.run, {"x": normal(2, 3)})
    assert 'state "h" started empty along axis 0 (rows) and axis 1 (units)' in str(error)
