"""Random graphs give the reference kernels' answers on the emulated GPU.

PLANISH_RANDOM_GRAPHS sets how many are tried, and PLANISH_RANDOM_SEED the first seed.
"""

import os

import numpy as np
import pytest

import planish
from support.compare import TOLERANCE
from support.random_graphs import random_graph

FIRST = int(os.environ.get("PLANISH_RANDOM_SEED", "0"))
COUNT = int(os.environ.get("PLANISH_RANDOM_GRAPHS", "400"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_both_agree(seed):
    graph = random_graph(seed)
    reference = planish.build(graph.model, optimize=False)
    context = planish.build(graph.model, backend="cuda", disable=["cuda-self-check"]).context()
    for feed in graph.feeds:
        outputs = context.run(feed)
        for name, wanted in reference.run(feed).items():
            error = TOLERANCE * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(outputs[name], wanted, rtol=0, atol=error, err_msg=name, strict=True)
