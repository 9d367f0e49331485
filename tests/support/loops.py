"""A loop, and inputs on which it does not end."""

import numpy as np

from support.models import from_text, normal

COUNTER = from_text("""g (int64 turns, float[1] x) => (y) {
    y = Loop<body = b (int64 i, bool go, float[1] v) => (bool more, float[1] w) {
        more = Identity(go)  w = Neg(v) }>(turns, "", x) }""")
FOREVER = {"turns": np.array(2**62), "x": normal(1)}


# It gives n, after as many turns of a loop.
COUNTING = """g (int64[1] n) => (int64[1] y) {
    count = Squeeze(n)  zero = Sub(n, n)
    y = Loop(count, , zero) <body = turn (int64 i, bool go, int64[1] sum) => (bool again, int64[1] more) {
        again = Identity(go)  one = Constant<value = int64[1] {1}>()  more = Add(sum, one)
    }>
}"""
FOR_EVER = 2**60
