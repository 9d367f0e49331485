"""Random graphs, exported and read again."""

import nnef
import numpy as np

import planish
from support.compare import TOLERANCE, run
from support.nnef_peers import run_in_order, tract_runner
from support.random_graphs import STEPS, layers, random_graph

SEEDS = range(60)
SEEDS_FOR_TRACT = range(30)
STANDARD_STEPS = {step: weight for step, weight in STEPS.items() if step is not layers.recurrent}


def assert_same(outputs, graph, feed, seed):
    for actual, wanted in zip(outputs, run(graph.model, feed, optimize=False).values(), strict=True):
        bound = TOLERANCE * max(1, np.abs(wanted).max())
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=bound, err_msg=f"seed {seed}", strict=True)


def with_only_the_batch_open(graph):
    """The sizes that fix every other dimension, and the feeds that still fit."""
    inputs, first = planish.inspect(graph.model).inputs, graph.feeds[0]
    dims = {
        name: size
        for info in inputs
        for name, size in zip(info.shape[1:], first[info.name].shape[1:], strict=True)
        if isinstance(name, str)
    }
    # Every open dimension 0 becomes N, so those that differ cannot stay open.
    batches = {
        info.shape[0]: len(first[info.name])
        for info in inputs
        if info.shape and isinstance(info.shape[0], str)
    }
    if len(batches) > 1:
        dims |= batches
    return dims, [first] if dims else graph.feeds


def test_the_tract_dialect_with_a_symbolic_batch(tmp_path):
    path, with_two_batches = tmp_path / "m.tar", 0
    for seed in SEEDS:
        graph = random_graph(seed)
        dims, feeds = with_only_the_batch_open(graph)
        planish.export_nnef(graph.model, path, dims=dims)
        with_two_batches += len({len(next(iter(feed.values()))) for feed in feeds}) == 2
        for feed in feeds:
            assert_same(run_in_order(path, feed.values()), graph, feed, seed)
            if seed in SEEDS_FOR_TRACT:
                assert_same(tract_runner(path)(feed.values()), graph, feed, seed)
    assert with_two_batches >= len(SEEDS) / 5


def test_the_khronos_dialect(tmp_path):
    path, refusals = tmp_path / "model", []
    for seed in SEEDS:
        graph = random_graph(seed, steps=STANDARD_STEPS, symbolic=False)
        try:
            planish.export_nnef(graph.model, path, dialect="khronos")
        except planish.Error as error:
            refusals.append({problem.message.split()[-1] for problem in error.diagnostics})
            continue
        nnef.infer_shapes(nnef.load_graph(str(path)))
        assert_same(run_in_order(path, graph.feeds[0].values()), graph, graph.feeds[0], seed)
    assert set().union(*refusals) == {"Erf"}
    assert len(refusals) < len(SEEDS) / 3
