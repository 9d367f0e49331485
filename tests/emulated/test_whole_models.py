"""Whole networks on the emulated GPU, against the reference kernels."""

import numpy as np
import pytest

import planish
from bench.agreement import relative_error
from support import assert_close, from_text, normal, run, topologies
from support.models import one_node

TOLERANCES = {"fp32": 1e-5, "tf32": 1e-2, "fp16": 1e-2, "bf16": 1e-1}
TOKENS = np.random.default_rng(0).integers(0, 50, (2, 70))
NETWORKS = {
    "resnet50": (topologies.resnet50, {"image": normal(2, 3, 32, 32)}),
    "bert": (topologies.bert, {"ids": TOKENS, "mask": np.int64(np.arange(70) < [[70], [9]])}),
}


def places(engine, inputs):
    return {step.device for step in planish.profile(engine, inputs, runs=1).steps}


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_engine_agrees_in_every_run(name, precision):
    make, inputs = NETWORKS[name]
    expected = run(make(), inputs, optimize=False)["y"]
    sizes = {key: value.shape for key, value in inputs.items()}
    built = planish.build(
        make(), backend="cuda", precision=precision, shapes=sizes, disable=["cuda-self-check"]
    )
    context = planish.load(built.serialize(), rebuild=False).context()
    first = context.run(inputs)["y"]
    assert relative_error(first, expected) < TOLERANCES[precision]
    # This one is a CUDA graph, and its threads take other turns.
    np.testing.assert_array_equal(context.run(inputs)["y"], first)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_decoder_keeps_its_cache(precision):
    model, state = topologies.decoder(), topologies.DECODER_STATE
    ours = planish.build(model, backend="cuda", precision=precision).context(state=state)
    reference = planish.build(model, optimize=False).context(state=state)
    total = 0
    # The cache grows past one chunk of keys.
    for count in (70, 1, 56, 1, 1, 3):
        total += count
        mask = np.triu(np.full((count, total), -np.inf, np.float32), total - count + 1)
        inputs = {"ids": TOKENS[:1, :count], "mask": mask}
        assert relative_error(ours.run(inputs)["y"], reference.run(inputs)["y"]) < TOLERANCES[precision]


def test_a_quantised_network_stays_on_the_gpu():
    text = """g (float[n,32] x) => (float[n,8] y) {
      a = Gemm<transB=1>(x, first, bias)
      b = Relu(a)
      y = MatMul(b, second)
    }"""
    inputs = {"x": normal(20, 32)}
    model = from_text(text, {"first": normal(24, 32), "bias": normal(24), "second": normal(24, 8)})
    network = planish.quantize(model, [inputs]).network
    engine = planish.build(network, backend="cuda")
    assert_close(engine.run(inputs), run(network, inputs))
    steps = planish.profile(engine, inputs, runs=1).steps
    assert {step.device for step in steps} == {"cuda"}
    assert sum(step.kernel.startswith("cuBLASLt, int8") for step in steps) == 2


@pytest.mark.parametrize(
    "x",
    [
        normal(3, 5, 70),
        abs(normal(70)),
        np.zeros((2, 9), np.float32),
        np.float32([[1, np.nan, -2]]),
        normal(0, 4),
    ],
    ids=["signed", "positive", "zeros", "nan", "empty"],
)
def test_dynamic_quantisation_gives_the_same_codes(x):
    model, inputs = one_node("DynamicQuantizeLinear", x, outputs=3)
    engine = planish.build(model, backend="cuda")
    assert_close(engine.run(inputs), run(model, inputs, optimize=False), tolerance=0)
    assert x.size == 0 or places(engine, inputs) == {"cuda"}
