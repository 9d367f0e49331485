"""Speech synthesis and recognition."""

import numpy as np

from bench.zoo.model import Model, Tensors, batches, normal

PIPER_PAD, PIPER_START, PIPER_END = 0, 1, 2
PIPER_LETTERS = (14, 39)
KOKORO_LETTERS = (50, 69)
KOKORO_STYLE_SIZE = 256
KOKORO_STYLE_SCALE = 0.1

WHISPER_BANDS = 80
WHISPER_FRAMES = 3000
WHISPER_WIDTH = 384
WHISPER_LAYERS, WHISPER_HEADS = 4, 6
# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = (50258, 50259, 50359, 50363)
WHISPER_WORDS = (300, 10000)

SAMPLE_RATE = 16000


def piper_sentence(rng: np.random.Generator, phonemes: int = 48) -> Tensors:
    """Phonemes with a pad after each. Both noise scales are zero, so the audio is repeatable."""
    ids = np.full((1, 2 * phonemes + 3), PIPER_PAD, np.int64)
    ids[0, ::2] = [PIPER_START, *rng.integers(*PIPER_LETTERS, size=phonemes), PIPER_END]
    noise, length, duration_noise = 0.0, 1.0, 0.0
    return {
        "input": ids,
        "input_lengths": np.array([ids.size], np.int64),
        "scales": np.array([noise, length, duration_noise], np.float32),
    }


def kokoro_sentence(rng: np.random.Generator, phonemes: int = 16) -> Tensors:
    return {
        "input_ids": np.pad(rng.integers(*KOKORO_LETTERS, size=phonemes), 1)[None],
        "style": KOKORO_STYLE_SCALE * normal(rng, 1, KOKORO_STYLE_SIZE),
        "speed": np.ones(1, np.float32),
    }


def spectrogram(rng: np.random.Generator, batch: int = 1) -> Tensors:
    return {"input_features": np.tanh(normal(rng, batch, WHISPER_BANDS, WHISPER_FRAMES) / 2)}


def transcript(rng: np.random.Generator, batch: int = 1, words: int = 0) -> Tensors:
    prompt = np.tile(WHISPER_PROMPT, (batch, 1))
    return {
        "input_ids": np.hstack([prompt, rng.integers(*WHISPER_WORDS, size=(batch, words))]),
        "encoder_hidden_states": normal(rng, batch, WHISPER_FRAMES // 2, WHISPER_WIDTH),
    }


def next_word(rng: np.random.Generator, past: int = 20) -> Tensors:
    """For the decoder that holds both forms in an If. With no past it takes the form that fills the cache."""
    lengths = {"decoder": past, "encoder": WHISPER_FRAMES // 2 if past else 0}
    cache = {
        f"past_key_values.{layer}.{side}.{kind}": normal(
            rng, 1, WHISPER_HEADS, length, WHISPER_WIDTH // WHISPER_HEADS
        )
        for layer in range(WHISPER_LAYERS)
        for side, length in lengths.items()
        for kind in ("key", "value")
    }
    inputs = transcript(rng) | cache | {"use_cache_branch": np.array([past > 0])}
    return inputs | {"input_ids": rng.integers(*WHISPER_WORDS, size=(1, 1))} if past else inputs


def waveform(rng: np.random.Generator, batch: int = 1, samples: int = 2 * SAMPLE_RATE) -> Tensors:
    return {"input_values": normal(rng, batch, samples)}


MODELS = [
    Model(
        "piper",
        piper_sentence,
        [{"phonemes": 48}, {"phonemes": 3}, {"phonemes": 21}],
        amplifies_rounding=True,
    ),
    Model("kokoro", kokoro_sentence, [{"phonemes": 16}, {"phonemes": 7}]),
    Model("whisper-encoder", spectrogram, batches(1, 2)),
    Model("whisper-decoder", transcript, [{}, {"batch": 2, "words": 13}]),
    Model("whisper-merged", next_word, [{}, {"past": 0}, {"past": 3}]),
    Model("wav2vec2", waveform, [{}, {"batch": 2, "samples": 7001}]),
]
