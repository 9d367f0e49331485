"""Sentence embeddings at lower precision. Without a bf16 dot product, its arithmetic is emulated."""

import numpy as np
import pytest
import transformers

import planish
from bench.zoo import MODELS

SENTENCES = [
    "The ferry leaves at six, so pack tonight.",
    "Quarterly revenue fell by 4.2 percent after the recall.",
    "How do I reset a forgotten password?",
    "Mitochondria make most of the cell's ATP by oxidative phosphorylation.",
    "No.",
    "She had not expected the letter, and read it twice on the stairs before she dared to open the door and "
    "tell the others that the house had been sold.",
    "Whisk three eggs with the sugar until pale, then fold in the flour.",
    "The defendant's appeal was dismissed for want of jurisdiction.",
]


def embeddings(**options):
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = dict(tokenizer(SENTENCES, padding=True, return_tensors="np", return_token_type_ids=True))
    states = planish.build(MODELS["minilm"].path(), **options).run(inputs)["last_hidden_state"]
    sums = (states.astype(np.float64) * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_embeddings_keep_their_direction(precision, monkeypatch):
    monkeypatch.setenv("PLANISH_EMULATE_BF16", "1")
    exact, narrow = embeddings(), embeddings(precision=precision)
    cosine = (exact * narrow).sum(axis=1).min()
    print(f"least cosine in {precision}: {cosine:.8f}")
    assert cosine >= 0.999
    assert not np.array_equal(exact, narrow)
