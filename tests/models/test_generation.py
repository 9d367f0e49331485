"""Greedy tokens of real language models, against onnxruntime-genai and ONNX Runtime."""

import subprocess
import sys

import numpy as np
import pytest

import planish
from bench import generation, generators, runtimes
from bench.zoo import ModelUnavailableError, language, speech
from bench.zoo.model import REPOSITORY
from planish.chat import Chat, Tokenizer

COUNT = 48


def folder_or_skip(make, *arguments):
    try:
        return make(*arguments)
    except ModelUnavailableError as reason:
        pytest.skip(str(reason))


def judge(path):
    return runtimes.onnxruntime_call(
        runtimes.onnxruntime_session(path, runtimes.onnxruntime_options(threads=2))
    )


def greedy(logits_of, prompt):
    """With no cache: each step reads the whole text."""
    tokens = list(prompt)
    for _ in range(COUNT):
        tokens.append(int(logits_of(np.array([tokens]))[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture(params=["halves", "merged"])
def arranged(request, tmp_path):
    def arrange(folder):
        unwanted = (
            "decoder_with_past_model.onnx" if request.param == "merged" else "decoder_model_merged.onnx"
        )
        for path in folder.iterdir():
            if path.name != unwanted:
                (tmp_path / path.name).symlink_to(path)
        return tmp_path

    return arrange


@pytest.mark.parametrize("name", ["smollm2-135m", "smollm2-360m"])
def test_genai_folders(name):
    folder = folder_or_skip(language.genai_folder, name, "fp32")
    generator, peer = planish.Generator(folder), generators.genai_generator(name, 2, "fp32")
    for text in (
        generation.PASSAGE[:150],
        (generation.PASSAGE + generation.CODE) * 4 + generation.PASSAGE[:40],
    ):
        prompt = Tokenizer(folder).encode(text)
        generator.reset()
        ours = list(generator.generate(prompt, COUNT))
        assert len(ours) > 8
        assert ours == list(peer(prompt, COUNT))[: len(ours)]


@pytest.mark.parametrize("cache_type", ["fp32", "fp16", "int8"])
def test_a_chat_in_int4_is_the_same_with_drafts(cache_type):
    folder = folder_or_skip(language.genai_folder, "smollm2-135m", "int4")
    chats = [Chat(folder, draft=draft, kv_cache_type=cache_type) for draft in (True, False)]
    for question in ["What is the capital of France?", *generation.QUOTING_TASKS]:
        assert len({"".join(chat.reply(question, max_tokens=80)) for chat in chats}) == 1
    assert "Paris" in chats[0].messages[1]["content"]


def test_distilgpt2():
    folder = folder_or_skip(language.optimum_folder, "distilgpt2")
    run, prompt = judge(folder / "model.onnx"), Tokenizer(folder).encode(generation.PASSAGE)
    past = {
        f"past_key_values.{i}.{part}": np.zeros((1, 12, 0, 64), np.float32)
        for i in range(6)
        for part in ("key", "value")
    }

    def logits_of(ids):
        return run(
            past
            | {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "position_ids": np.arange(ids.size)[None],
            }
        )["logits"]

    assert list(planish.Generator(folder).generate(prompt, COUNT, stop=[])) == greedy(logits_of, prompt)


def test_t5(arranged):
    folder = folder_or_skip(language.optimum_folder, "t5-small")
    prompt = Tokenizer(folder).encode(f"summarize: {generation.PASSAGE}")
    mask = np.ones((1, len(prompt)), np.int64)
    [states] = judge(folder / "encoder_model.onnx")(
        {"input_ids": np.array([prompt]), "attention_mask": mask}
    ).values()
    run, encoded = (
        judge(folder / "decoder_model.onnx"),
        {"encoder_hidden_states": states, "encoder_attention_mask": mask},
    )
    expected = greedy(lambda ids: run(encoded | {"input_ids": ids})["logits"], [0])
    assert list(planish.Generator(arranged(folder)).generate(prompt, COUNT, stop=[])) == expected


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-s", "140", "-w", path, "The weather is very cold in the winter."], check=True
    )
    return path


def test_whisper(arranged, recording):
    from examples.whisper.transcribe import log_mel, read_audio

    folder = folder_or_skip(language.optimum_folder, "whisper-tiny")
    features = {"input_features": log_mel(read_audio(recording), speech.WHISPER_BANDS)[None]}
    [states] = judge(folder / "encoder_model.onnx")(features).values()
    run = judge(folder / "decoder_model.onnx")
    expected = greedy(
        lambda ids: run({"input_ids": ids, "encoder_hidden_states": states})["logits"], speech.WHISPER_PROMPT
    )
    generator = planish.Generator(arranged(folder))
    generator.encode(features)
    assert list(generator.generate(speech.WHISPER_PROMPT, COUNT, stop=[])) == expected


def test_the_whisper_example(recording):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    from examples.whisper.transcribe import log_mel, read_audio

    audio = read_audio(recording)
    theirs = WhisperFeatureExtractor()(audio, sampling_rate=speech.SAMPLE_RATE).input_features[0]
    np.testing.assert_allclose(log_mel(audio, speech.WHISPER_BANDS), theirs, atol=1e-4)
    folder = folder_or_skip(language.optimum_folder, "whisper-tiny")
    command = [sys.executable, REPOSITORY / "examples/whisper/transcribe.py", folder, recording]
    model = WhisperForConditionalGeneration.from_pretrained(language.downloaded("whisper-tiny"))
    options = {"language": "en", "task": "transcribe", "do_sample": False}
    heard = Tokenizer(folder).decode(model.generate(torch.from_numpy(theirs[None]), **options)[0].tolist())
    assert "cold in the winter" in heard
    assert subprocess.check_output(command, text=True).strip() == heard.strip()
