"""Generators on each form of one tiny model, judged by that model in NumPy."""

import json
import threading
from collections import Counter

import numpy as np
import pytest

import planish
from support import decoders, from_text
from support.decoders import CONTEXT, END, START, VOCABULARY, greedy
from support.onnx_text import refusal

PROMPT = [5, 17, 201, 33, 5, 99, 42]
FORMS = {
    "genai": decoders.genai_folder,
    "optimum": decoders.optimum_folder,
    "attention": lambda folder: decoders.optimum_folder(folder, "attention"),
    "bare": lambda folder: decoders.decoder().SerializeToString(),
    "bare gqa": lambda folder: planish.parse(decoders.decoder("gqa")),
    "uncached": lambda folder: decoders.decoder("uncached"),
}


def tokens(count, seed=0):
    return np.random.default_rng(seed).integers(2, VOCABULARY, count).tolist()


def generated(generator, prompt, count, **options):
    return list(generator.generate(prompt, count, **{"stop": [], **options}))


@pytest.fixture(params=FORMS)
def generator(request, tmp_path):
    return planish.Generator(FORMS[request.param](tmp_path), threads=2)


@pytest.fixture
def genai(tmp_path):
    return planish.Generator(decoders.genai_folder(tmp_path))


@pytest.mark.parametrize("length", [1, 7, 120, 520])
def test_greedy_tokens_are_the_judges(generator, length):
    prompt = tokens(length)
    assert generated(generator, np.array(prompt), 20) == greedy(prompt, 20)
    assert generator.tokens == prompt + greedy(prompt, 20)


def test_it_goes_on_from_the_tokens_held(generator):
    first = generated(generator, PROMPT, 5)
    assert generated(generator, [], 5) == greedy(PROMPT, 10)[5:]
    held = generator.tokens
    assert generated(generator, tokens(9), 5) == greedy(held + tokens(9), 5)
    for length in (len(PROMPT) + 2, len(PROMPT), 1):
        generator.rewind(length)
        assert generated(generator, [], 4) == greedy((PROMPT + first)[:length], 4)
    generator.reset()
    assert generator.tokens == []
    assert generated(generator, PROMPT, 5) == first


def test_it_rewinds_across_a_long_text(generator):
    prompt = tokens(400)
    generated(generator, prompt, 2)
    generator.rewind(130)
    assert generated(generator, [7], 6) == greedy([*prompt[:130], 7], 6)


def test_an_iterator_that_is_left_holds_only_what_it_gave(genai):
    old = genai.generate(PROMPT * 3, 50)
    given = [next(old) for _ in range(3)]
    new = genai.generate([], 2)
    assert list(old) == []
    assert given + list(new) == greedy(PROMPT * 3, 5)


def test_stop_tokens_end_the_text_and_are_left_out(tmp_path):
    expected = greedy(PROMPT, 12)
    stop = next(token for i, token in enumerate(expected) if i > 2 and token not in expected[:i])
    folder = decoders.optimum_folder(tmp_path)
    decoders.write_json(folder / "generation_config.json", eos_token_id=[END, stop], max_new_tokens=12)
    generator = planish.Generator(folder)
    for given, count in ((None, expected.index(stop)), ([], 12), ([expected[0]], 0)):
        generator.reset()
        assert list(generator.generate(PROMPT, stop=given)) == expected[:count]
        assert generator.tokens == PROMPT + expected[:count]


def test_the_text_ends_when_the_context_is_full(genai):
    assert len(generated(genai, tokens(CONTEXT - 9), None)) == 9
    assert len(genai.tokens) == genai.context_length == CONTEXT


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.3, "seed": 5, "repetition_penalty": 1.1}])
@pytest.mark.parametrize("mixes_tokens", [False, True])
@pytest.mark.parametrize("form", ["plain", "gqa"])
def test_drafts_change_no_token(form, mixes_tokens, sampling):
    model = decoders.decoder(form, mixes_tokens)
    # Each pair of likely tokens has come before, so there is often a guess, and it is sometimes right.
    prompt = PROMPT + greedy(PROMPT, 100) + PROMPT
    with_drafts, without = (
        generated(planish.Generator(model, draft=draft), prompt, 300, **sampling) for draft in (True, False)
    )
    assert with_drafts == without


def test_drafts_that_are_all_right():
    model = from_text(
        """g (int64[1,n] input_ids, float[1,p,10] past) => (float[1,n,10] logits, float[1,q,10] present) {
            logits = Gather(next_digit, input_ids)
            present = Concat<axis = 1>(past, logits)
        }""",
        {"next_digit": np.roll(np.eye(10, dtype=np.float32), 1, 1)},
    )
    generator = planish.Generator(model)
    assert generated(generator, [*range(10), 0, 1, 2], 41) == [(3 + i) % 10 for i in range(41)]
    assert generated(generator, [], 9, stop=[7]) == [4, 5, 6]
    assert generated(generator, [1], 3) == [2, 3, 4]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 2},
        {"temperature": 1, "top_k": 3},
        {"temperature": 1.5, "top_p": 0.6},
        {"temperature": 3, "top_k": 8, "top_p": 0.7, "repetition_penalty": 4},
    ],
    ids=str,
)
def test_tokens_are_drawn_with_their_probabilities(genai, options):
    prompt = PROMPT + greedy(PROMPT, 6)
    scores = decoders.logits(prompt)[-1]
    penalty = options.get("repetition_penalty", 1)
    scores[prompt] = np.where(scores[prompt] > 0, scores[prompt] / penalty, scores[prompt] * penalty)
    order = np.argsort(-scores)[: options.get("top_k")]
    chances = np.exp((scores[order] - scores.max()) / options["temperature"])
    chances = chances[np.cumsum(chances) - chances < options.get("top_p", 2) * chances.sum()]
    chances /= chances.sum()

    draws, counts = 2000, Counter()
    generated(genai, prompt, 0)
    for seed in range(draws):
        genai.rewind(len(prompt))
        counts.update(generated(genai, [], 1, seed=seed, **options))
    assert set(counts) <= set(order[: len(chances)])
    found = np.array([counts[token] for token in order[: len(chances)]])
    assert np.all(np.abs(found - draws * chances) <= 4.5 * np.sqrt(draws * chances) + 1)


def test_a_seed_repeats_a_text_and_the_configuration_gives_the_defaults(tmp_path):
    sampling = planish.Generator(decoders.genai_folder(tmp_path, do_sample=True, temperature=3.0, top_k=20))

    def text(**options):
        sampling.reset()
        return generated(sampling, PROMPT, 30, **options)

    assert text(seed=1) == text(seed=1, temperature=3, top_k=20) != text(seed=2)
    assert text() != text()
    assert text(temperature=0) == text(top_k=1) == text(top_p=0) == greedy(PROMPT, 30)


@pytest.mark.parametrize(
    ("code", "words", "prompt", "options"),
    [
        ("invalid_input", f"context length of {CONTEXT}", [3] * CONTEXT, {}),
        ("invalid_input", f"token {VOCABULARY}, which is outside the vocabulary", [3, VOCABULARY], {}),
        ("invalid_input", "token -1", [-1], {}),
        ("invalid_input", "outside the vocabulary", [2**70], {}),
        ("invalid_input", "flat sequence of token ids", "Hello", {}),
        ("invalid_input", "flat sequence of token ids", [[1, 2]], {}),
        ("invalid_input", "flat sequence of token ids", np.ones((1, 3), np.int64), {}),
        ("invalid_input", "flat sequence of token ids", [1.5], {}),
        ("invalid_option", "max_tokens", [3], {"max_tokens": -1}),
        ("invalid_option", "temperature", [3], {"temperature": float("nan")}),
        ("invalid_option", "top_k", [3], {"top_k": -1}),
        ("invalid_option", "top_p", [3], {"top_p": 1.5}),
        ("invalid_option", "repetition_penalty", [3], {"repetition_penalty": 0}),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(genai, code, words, prompt, options):
    first = generated(genai, PROMPT, 3)
    assert words in str(refusal(code, genai.generate, prompt, **options))
    assert first + generated(genai, [], 3) == greedy(PROMPT, 6)


def test_what_cannot_be_done_is_refused(genai):
    assert "holds no tokens" in str(refusal("invalid_input", genai.generate, []))
    assert "holds 0" in str(refusal("invalid_input", genai.rewind, 1))
    assert "no encoder" in str(refusal("invalid_input", genai.encode, {}))


def test_a_prompt_that_the_model_refuses_is_taken_back():
    generator = planish.Generator(decoders.decoder())
    first = generated(generator, PROMPT, 3)
    refusal("invalid_input", generated, generator, tokens(CONTEXT), 1)
    assert first + generated(generator, [], 3) == greedy(PROMPT, 6)


def test_cancelling_from_another_thread(genai):
    stream = genai.generate(PROMPT, 50)
    first = next(stream)
    canceller = threading.Thread(target=genai.cancel)
    canceller.start()
    canceller.join()
    refusal("cancelled", next, stream)
    assert [first, *generated(genai, [], 3)] == greedy(PROMPT, 4)


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ("g (float[1,3] pixels) => (logits) { logits = Neg(pixels) }", 'cannot make "pixels" (float32[1,3])'),
        ("g (int64[1,n] input_ids) => (y) { y = Neg(input_ids) }", "no output named logits"),
        ("g (int64[1,n] input_ids) => (logits) { logits = Neg(input_ids) }", "must be float32 or float16"),
        (
            "g (int64[1,n] input_ids, float[1,p,4] past) => (logits) { logits = Neg(past) }",
            'cannot make "past"',
        ),
    ],
)
def test_an_interface_that_is_not_a_decoders(graph, words):
    assert words in str(refusal("invalid_model", planish.Generator, from_text(graph)))


def test_folders_that_cannot_be_read(tmp_path):
    assert "genai_config.json" in str(refusal("file_not_found", planish.Generator, tmp_path))
    refusal("file_not_found", planish.Generator, tmp_path / "absent")
    path = decoders.genai_folder(tmp_path) / "genai_config.json"
    whole = path.read_text()
    config = json.loads(whole)
    for text, words in (
        (whole[:40], "not a valid configuration"),
        ("[]", "not a valid configuration"),
        (whole.replace(str(CONTEXT), '"long"'), "not a valid configuration"),
        (whole.replace(str(CONTEXT), "1e30"), "too large"),
        (json.dumps(config | {"model": config["model"] | {"eos_token_id": {}}}), "not a valid configuration"),
        (whole.replace("decoder.onnx", "../decoder.onnx"), "outside its folder"),
    ):
        path.write_text(text)
        assert words in str(refusal("invalid_model", planish.Generator, tmp_path))
    path.write_text(json.dumps(config, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert generated(planish.Generator(tmp_path), PROMPT, 3) == greedy(PROMPT, 3)


def test_logits_of_float16():
    table = np.float16([[-np.inf, 6e-8, 0], [-2, -3, -1], [np.inf, 65504, 1]])
    model = from_text(
        "g (int32[1,n] input_ids) => (logits) { logits = Gather(table, input_ids) }", {"table": table}
    )
    assert generated(planish.Generator(model), [0], 4) == [1, 2, 0, 1]


def test_a_logit_that_is_nan_is_an_error():
    table = np.float32([[0, np.nan], [1, 0]])
    model = from_text(
        "g (int64[1,n] input_ids) => (logits) { logits = Gather(table, input_ids) }", {"table": table}
    )
    assert "NaN" in str(refusal("run_failed", generated, planish.Generator(model), [1], 4))


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_encoder_of_tokens_reads_each_prompt(tmp_path, is_merged):
    generator = planish.Generator(decoders.encoder_decoder_folder(tmp_path, is_merged))
    for prompt in (PROMPT, tokens(70)):
        expected = greedy([START], 40, decoders.encoded(prompt))
        assert generated(generator, prompt, 30) + generated(generator, [], 10) == expected
        for length in (5, 1):
            generator.rewind(length)
            assert generated(generator, [], 3) == expected[length - 1 : length + 2]


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_encoder_of_features_is_run_first(tmp_path, is_merged):
    generator = planish.Generator(decoders.encoder_decoder_folder(tmp_path, is_merged, reads_tokens=False))
    assert "with encode first" in str(refusal("invalid_input", generator.generate, [4]))
    for source, prompt in ((PROMPT, [START, 8, 9]), (tokens(20), [8, 9])):
        generator.encode({"input_features": decoders.WEIGHTS["table"][source][None]})
        assert generated(generator, prompt, 9) == greedy([START, 8, 9], 9, decoders.encoded(source))
        held = generator.tokens
        assert generated(generator, [3, 4, 5], 4) == greedy([*held, 3, 4, 5], 4, decoders.encoded(source))
