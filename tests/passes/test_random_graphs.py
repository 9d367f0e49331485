"""Random graphs give the same answers optimised, unoptimised and on ONNX Runtime.

PLANISH_RANDOM_GRAPHS sets how many are tried, and PLANISH_RANDOM_SEED the first seed.
"""

import os

import numpy as np
import pytest

import planish
from support import run_onnxruntime
from support.compare import TOLERANCE
from support.random_graphs import ALL_STEPS, random_graph

FIRST = int(os.environ.get("PLANISH_RANDOM_SEED", "0"))
COUNT = int(os.environ.get("PLANISH_RANDOM_GRAPHS", "400"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_all_three_agree(seed):
    graph = random_graph(seed, steps=ALL_STEPS)
    contexts = {
        "unoptimised": planish.build(graph.model, optimize=False).context(threads=1),
        "optimised": planish.build(graph.model).context(threads=1 + seed % 2),
    }
    for feed in graph.feeds:
        expected = run_onnxruntime(graph.model, feed)
        for label, context in contexts.items():
            outputs = context.run(feed)
            for name, wanted in expected.items():
                # Inner values are near 1, and leave their rounding errors in an output that cancels to 0.
                error = TOLERANCE * max(1, np.abs(wanted).max())
                where = f"{label} {name}"
                np.testing.assert_allclose(
                    outputs[name], wanted, rtol=0, atol=error, err_msg=where, strict=True
                )
