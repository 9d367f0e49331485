"""Values cross into and out of subgraphs without leaving the emulated GPU."""

import ctypes

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal, run

CASES = {
    "if": """g (float[40,40] x, bool c) => (y) {
      h = Tanh(x)
      r = If(c) <then_branch = t () => (a) { a = MatMul(h, w) },
                 else_branch = e () => (b) { b = Identity(h) }>
      y = Add(r, h)
    }""",
    "loop": """g (float[40,40] x, int64 n) => (y, all) {
      h = Tanh(x)
      r, all = Loop(n, , h) <body = b (int64 i, bool c, float[40,40] s) => (d, next, each) {
        d = Identity(c)
        m = MatMul(s, w)
        next = Add(m, h)
        each = Sigmoid(m)
      }>
      y = Relu(r)
    }""",
    "scan": """g (float[40,40] x) => (y, all) {
      h = Tanh(x)
      first = ReduceMax<keepdims=0>(h, zero)
      y, all = Scan(first, h) <num_scan_inputs = 1, scan_input_directions = [1],
                               body = b (float[40] s, float[40] row) => (next, each) {
        m = MatMul(s, w)
        next = Add(m, row)
        each = Sigmoid(next)
      }>
    }""",
}
# The CPU has to read some of these values.
HARDER_CASES = {
    "computed condition": """g (float[40,40] x, bool c) => (y) {
      y = Loop(, c, x) <body = b (int64 i, bool k, float[40,40] s) => (d, next) {
        next = Add(s, s)
        peak = ReduceMax<keepdims=0>(next)
        limit = Constant<value = float {1000}>()
        d = Less(peak, limit)
      }>
    }""",
    "scan along columns": CASES["scan"].replace(
        "scan_input_directions", "scan_output_axes = [1], scan_input_axes"
    ),
    "sequence": """g (float[40,40] x) => (y) {
      h = Tanh(x)
      count = NonZero(h)
      rows = SplitToSequence(count)
      mapped = SequenceMap(rows, h) <body = b (row, all) => (each) { each = Gather(all, row) }>
      y = ConcatFromSequence<axis = 0>(mapped)
    }""",
}
CONSTANTS = {"w": normal(40, 40) / 8, "zero": np.int64([0])}


def feeds(model):
    for turn in range(3):
        values = {"x": normal(40, 40, seed=turn), "c": np.array(turn != 1), "n": np.array([5, 0, 5][turn])}
        yield {each.name: values[each.name] for each in model.graph.input}


@pytest.mark.parametrize("name", CASES | HARDER_CASES)
def test_the_answers_are_the_reference_kernels(name):
    model = from_text((CASES | HARDER_CASES)[name], CONSTANTS)
    context = planish.build(model, backend="cuda").context()
    for inputs in feeds(model):
        assert_close(context.run(inputs), run(model, inputs, optimize=False))


@pytest.mark.parametrize("name", CASES)
def test_only_inputs_and_outputs_are_copied(name, emulator):
    model = from_text(CASES[name], CONSTANTS)
    context = planish.build(model, backend="cuda").context()
    inputs = next(feeds(model))
    context.run(inputs)
    emulator.planish_emulator_crossings.restype = ctypes.c_size_t
    before = emulator.planish_emulator_crossings()
    outputs = context.run(inputs)
    assert emulator.planish_emulator_crossings() - before == 1 + len(outputs)
