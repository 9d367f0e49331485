"""Text encoders, and decoders with a key-value cache."""

from dataclasses import dataclass

import numpy as np

from bench.zoo.model import Model, Tensors, normal

# Whole words in the vocabularies of BERT, GPT-2 and SmolLM2.
WORD_IDS = (2000, 12000)
BERT_START = 101
BERT_END = 102


def sentences(rng: np.random.Generator, batch: int = 1, tokens: int = 128, percent_full: int = 0) -> Tensors:
    """The first sentence fills its row. The others are shorter and padded, so that the batch is that full."""
    lengths = rng.integers(2, tokens, size=batch, endpoint=True)
    if percent_full:
        others = batch * tokens * percent_full / 100 - tokens
        lengths = np.clip(np.round(lengths * others / lengths[1:].sum()), 2, tokens).astype(np.int64)
    lengths[0] = tokens
    mask = (np.arange(tokens) < lengths[:, None]).astype(np.int64)
    ids = rng.integers(*WORD_IDS, size=(batch, tokens)) * mask
    ids[:, 0] = BERT_START
    ids[np.arange(batch), lengths - 1] = BERT_END
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def new_tokens(rng: np.random.Generator, batch: int = 1, tokens: int = 1, past: int = 64) -> Tensors:
    """The inputs of a decoding step other than its cache, which holds `past` tokens."""
    return {
        "input_ids": rng.integers(*WORD_IDS, size=(batch, tokens)),
        "attention_mask": np.ones((batch, past + tokens), np.int64),
        "position_ids": np.tile(np.arange(past, past + tokens), (batch, 1)),
    }


@dataclass(frozen=True)
class Cache:
    """The shape of a decoder's keys and values."""

    layers: int
    heads: int
    head_size: int

    @property
    def state(self) -> dict[str, str]:
        """Each cache input, and the output that is its next value."""
        return {
            f"past.{layer}.{part}": f"present.{layer}.{part}"
            for layer in range(self.layers)
            for part in ("key", "value")
        }

    def filled(self, rng: np.random.Generator, batch: int = 1, past: int = 64) -> Tensors:
        return {name: normal(rng, batch, self.heads, past, self.head_size) for name in self.state}

    def step(self, rng: np.random.Generator, batch: int = 1, tokens: int = 1, past: int = 64) -> Tensors:
        return new_tokens(rng, batch, tokens, past) | self.filled(rng, batch, past)


CACHES = {
    "distilgpt2": Cache(layers=6, heads=12, head_size=64),
    "smollm2": Cache(layers=30, heads=3, head_size=64),
}

SENTENCE_SIZES = [{"tokens": 128}, {"tokens": 5}, {"batch": 3, "tokens": 37}]
DECODING_SIZES = [
    {"past": 64},
    {"past": 900},
    {"tokens": 19, "past": 0},
    {"batch": 2, "tokens": 3, "past": 10},
]

MODELS = [
    Model("minilm", sentences, [*SENTENCE_SIZES, {"batch": 8, "tokens": 64}, {"tokens": 512}]),
    Model("minilm-dynamo", sentences, SENTENCE_SIZES),
    Model("bert-base", sentences, SENTENCE_SIZES),
    Model("reranker", sentences, [*SENTENCE_SIZES, {"batch": 16, "percent_full": 40}]),
    *(Model(name, cache.step, DECODING_SIZES) for name, cache in CACHES.items()),
]
