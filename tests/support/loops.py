"""A loop, and inputs on which it does not end."""

import numpy as np

from support.models import from_text, normal

COUNTER = from_text("""g (int64 turns, float[1] x) => (y) {
    y = Loop<body = b (int64 i, bool go, float[1] v) => (bool more, float[1] w) {
        more = Identity(go)  w = Neg(v) }>(turns, "", x) }""")
FOREVER = {"turns": np.array(2**62), "x": normal(1)}
