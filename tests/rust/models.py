"""Writes the models of the Rust crate's tests into a folder."""

import sys
from pathlib import Path

import numpy as np

from support.models import from_text

MODELS = {
    "affine": from_text(
        "g (float[n,2] x, float gain = {2}) => (float[n,2] y, bool[n,2] positive)"
        "{ y = Mul(x, gain)  positive = Greater(x, zero) }",
        {"zero": np.float32(0)},
    ),
    "containers": from_text(
        "g (seq(float[n]) parts, map(string,float) scores, optional(float[n]) extra, string[n] words)"
        "=> (joined, vector, has_extra, same_words, same_parts) {"
        "  joined = ConcatFromSequence<axis=0>(parts)"
        '  vector = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b","c"]>(scores)'
        "  has_extra = OptionalHasElement(extra)"
        "  same_words = Identity(words)  same_parts = Identity(parts) }"
    ),
    "policy": from_text(
        "g (float[n,2] features, float[n,2] epsilon, float[n,2] h_in)"
        "=> (float[n,2] actions, float[n,2] h_out)"
        "{ h_out = Add(h_in, features)  actions = Add(h_out, epsilon) }"
    ),
    "endless": from_text(
        "g (int64 turns, float x) => (y) { y = Loop(turns, , x) <body = b (int64 i, bool c, float v)"
        "=> (bool more, float w) { more = Identity(c)  w = Neg(v) }> }"
    ),
    "unsupported": from_text("g (float[2] x) => (y) { [first] a = Unheard(x)  [second] y = Unknown(a) }"),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in MODELS.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
