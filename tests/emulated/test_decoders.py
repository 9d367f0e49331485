"""Text generation on the emulated GPU, whose caches stay on it."""

import numpy as np
import pytest

import planish
from support import assert_close, decoders
from support.decoders import STATE, VOCABULARY, greedy
from support.onnx_text import refusal

TOKENS = np.random.default_rng(0).integers(2, VOCABULARY, 200)
JUDGED = np.float32(decoders.logits(TOKENS))


def step(first, end, capacity=None):
    return {
        "input_ids": TOKENS[None, first:end],
        "attention_mask": np.int64(np.arange(capacity or end) < end)[None],
    }


@pytest.mark.parametrize("form", ["plain", "gqa", "attention"])
def test_the_cache_grows_in_place(form):
    engine = planish.build(decoders.decoder(form), backend="cuda")
    context, judge = engine.context(state=STATE), planish.build(decoders.decoder(form)).context(state=STATE)
    for first, end in ((0, 3), (3, 4), (4, 70), (70, 71), (71, 150), (150, 153)):
        assert_close(context.run(step(first, end))["logits"][0], JUDGED[first:end])
        judge.run(step(first, end))
    assert_close(context.get_state(), judge.get_state())
    steps = planish.profile(context, step(153, 154), runs=1).steps
    assert [each.device for each in steps if each.kernel in ("cache append", "rotary")] == ["cuda"] * 8

    for name in STATE:
        context.truncate_state(name, 2, 100)
    assert_close(context.run(step(100, 101))["logits"][0], JUDGED[100:101])
    assert_close(engine.run(step(101, 110) | context.get_state())["logits"][0], JUDGED[101:110])
    context.set_state(judge.get_state())
    assert_close(context.run(step(153, 154))["logits"][0], JUDGED[153:154])


def test_a_recording_follows_a_cache_that_has_moved():
    context = planish.build(decoders.decoder("gqa"), backend="cuda").context(state=STATE)
    context.run(step(0, 20, 64))
    for _ in range(2):
        for i in range(20, 24):
            assert_close(context.run(step(i, i + 1, 64))["logits"][0], JUDGED[i : i + 1])
        context.run(step(24, 200))
        for name in STATE:
            context.truncate_state(name, 2, 64)
    assert "cannot hold" in str(refusal("invalid_input", context.run, step(99, 100)))
    assert_close(context.run(step(30, 31, 64))["logits"][0], JUDGED[30:31])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_cache_of_float16(precision):
    engine = planish.build(decoders.decoder("gqa"), backend="cuda", precision=precision)
    context = engine.context(state=STATE, kv_cache_type="fp16")
    for first, end in ((0, 70), (70, 71)):
        assert_close(context.run(step(first, end))["logits"][0], JUDGED[first:end], 0.1)


def test_a_generator_only_replays_graphs(tmp_path, emulator):
    generator = planish.Generator(decoders.genai_folder(tmp_path), backend="cuda", draft=False)
    stream = generator.generate(TOKENS[:120], 30, stop=[])
    tokens = [next(stream) for _ in range(20)]
    before = emulator.planish_emulator_launches()
    tokens += stream
    # The CPU sums the mask, between the embedding and all the rest.
    assert emulator.planish_emulator_launches() - before == 2 * 10
    assert tokens == greedy(TOKENS[:120], 30)
