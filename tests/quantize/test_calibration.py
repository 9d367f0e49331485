"""Ranges, samples, options and the report."""

import numpy as np
import pytest
from onnx.numpy_helper import to_array

import planish
from bench.agreement import distance
from support import from_nodes, from_text, node, normal, run
from support.onnx_text import refusal, written

DENSE = from_text("g (float[n,4] x) => (float[n,4] y) { y = MatMul(x, w) }", {"w": normal(4, 4)})
GOOD = {"x": normal(8, 4)}
ANY_RESULT = {"allow_error": np.inf, "keep_outliers": True}


def input_range(values, **options):
    samples = [{"x": part.reshape(-1, 4)} for part in np.split(np.float32(values), 4)]
    graph = written(planish.quantize(DENSE, samples, layer_samples=0, **ANY_RESULT, **options).network).graph
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    scale, zero = float(constants["x_scale"]), int(constants["x_zero_point"])
    return -zero * scale, (255 - zero) * scale


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(-1, 4, (-1, 4)), (2, 3, (0, 3)), (-3, -2, (-3, 0)), (0, 0, (0, 1))]
)
def test_minmax_covers_every_sample_and_zero(low, high, expected):
    assert input_range(np.linspace(low, high, 64)) == pytest.approx(expected)


@pytest.mark.parametrize("percentile", [90, 99.9, 100])
def test_percentile_is_numpys(percentile):
    values = np.linspace(-1, 2, 40000) ** 5
    expected = np.percentile(values, [100 - percentile, percentile])
    step = np.ptp(expected) / 255
    assert input_range(values, method="percentile", percentile=percentile) == pytest.approx(
        expected, abs=step
    )


def test_percentile_keeps_the_few_values_of_a_sparse_tensor():
    assert input_range([0] * 1023 + [5], method="percentile", percentile=99) == pytest.approx((0, 5))


def test_entropy_cuts_outliers_off_and_leaves_an_even_spread_whole():
    low, high = input_range(np.append(normal(99999), 60), method="entropy")
    assert low < -3.5 and 3.5 < high < 15
    assert input_range(np.linspace(-1, 4, 100000), method="entropy") == pytest.approx((-1, 4))


def test_least_squared_error_clips_a_long_tail_a_little():
    values = np.random.default_rng(0).laplace(size=100000)
    low, high = input_range(values, method="mse")
    assert 0.6 * np.ptp(values) < high - low < np.ptp(values)


def chain(names):
    """The second layer gets one huge feature, which leaves no levels for those that it uses."""
    first, second = normal(8, 8), normal(8, 8, seed=1)
    first[:, 0] *= 300
    second[0] = 0
    nodes = [
        node("MatMul", "x first", "a", name=names[0]),
        node("Neg", "a", "b"),
        node("MatMul", "b second", "c", name=names[1]),
        node("Neg", "c", "d"),
        node("MatMul", "d third", "y", name=names[2]),
        node("ArgMax", "y", "label", axis=1),
    ]
    constants = {"first": first, "second": second, "third": normal(8, 8, seed=2)}
    return from_nodes(nodes, {"x": (np.float32, ["n", 8])}, "y label", constants)


@pytest.mark.parametrize(
    ("names", "shown"), [(("one", "two", "three"),) * 2, (("", "", ""), ("a", "c", "y"))]
)
def test_the_report_is_true_and_excluding_its_worst_layer_mends_the_model(names, shown):
    model, inputs = chain(names), {"x": normal(200, 8)}
    expected = run(model, inputs)
    result = planish.quantize(model, [inputs], **ANY_RESULT)
    outputs = run(result.network, inputs)
    errors = {
        "y": distance(outputs["y"], expected["y"]),
        "label": np.mean(outputs["label"] != expected["label"]),
    }
    assert result.outputs == pytest.approx(errors, rel=1e-4)
    assert errors["y"] > 0.5
    assert (result.layers[0].name, result.layers[0].op) == (shown[1], "MatMul")

    for layer in result.layers:
        alone = planish.quantize(
            model, [inputs], exclude=[name for name in shown if name != layer.name], **ANY_RESULT
        )
        assert layer.error == pytest.approx(max(alone.outputs.values()), rel=0.02)
    assert planish.quantize(model, [inputs], exclude=shown[1]).outputs["y"] < 0.03


def test_a_ruined_model_is_refused_with_what_to_try(tmp_path):
    model, samples = chain(("one", "two", "three")), [{"x": normal(200, 8)}]
    message = str(refusal("run_failed", planish.quantize, model, samples, tmp_path / "q.onnx"))
    assert all(words in message for words in ['output "y"', 'layers: "two"', "percentile", "allow_error"])
    assert not list(tmp_path.iterdir())


def test_a_generator_may_reuse_its_arrays():
    def samples():
        x = np.empty((1, 4), np.float32)
        for value in (9, 1):
            x[:] = value
            yield {"x": x}

    assert planish.quantize(DENSE, samples()).network.serialize() == (
        planish.quantize(DENSE, [{"x": np.full((2, 4), 9, np.float32)}]).network.serialize()
    )


def test_progress_rises_through_every_stage_and_can_stop_the_work(tmp_path):
    calls = []
    planish.quantize(DENSE, [GOOD] * 3, method="entropy", progress=lambda *call: calls.append(call))
    stages, fractions = zip(*calls, strict=True)
    assert list(dict.fromkeys(stages)) == ["ranges", "histograms", "outputs", "layers", "done"]
    assert fractions == pytest.approx(np.linspace(0, 1, len(calls)))

    with pytest.raises(ZeroDivisionError):
        planish.quantize(DENSE, [GOOD], tmp_path / "out.onnx", progress=lambda *_: 1 / 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"x": normal(2, 5)}, "[2,5]"),
        ({"z": normal(2, 4)}, 'no input "z"'),
        ({}, '"x"'),
        ({"x": [["a"] * 4]}, '"x"'),
        ({"x": np.full((1, 4), np.nan, np.float32)}, "NaN"),
    ],
)
def test_an_ill_fitting_sample_is_named(bad, cause):
    message = str(refusal("invalid_input", planish.quantize, DENSE, [GOOD, bad, GOOD]))
    assert "sample 1" in message and cause in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "median"}, "entropy"),
        ({"method": "percentile", "percentile": 0.999}, "above 50"),
        ({"percentile": 99}, "method"),
        ({"exclude": "nobody"}, '"y"'),
        ({"dims": {"batch": 1}}, "batch"),
        ({"layer_samples": -1}, "negative"),
        ({"allow_error": np.nan}, "0 or more"),
    ],
)
def test_bad_options_are_refused(options, cause):
    assert cause in str(refusal("invalid_option", planish.quantize, DENSE, [GOOD], **options))


def test_what_cannot_be_calibrated_is_refused():
    assert "one sample" in str(refusal("invalid_input", planish.quantize, DENSE, []))
    assert "nothing to" in str(refusal("invalid_model", planish.quantize, DENSE, [GOOD], exclude="y"))
    once = planish.quantize(DENSE, [GOOD]).network
    assert "already" in str(refusal("invalid_model", planish.quantize, once, [GOOD]))


def test_a_model_with_block_weights_is_already_quantised():
    nodes = [
        node("MatMul", "x w", "h"),
        node("com.microsoft::MatMulNBits", "h codes scales", K=16, N=2, bits=4, block_size=16),
    ]
    weights = {"w": normal(4, 16), "codes": np.ones((2, 1, 8), np.uint8), "scales": normal(2)}
    model = from_nodes(nodes, GOOD, "y", weights)
    assert "already" in str(refusal("invalid_model", planish.quantize, model, [GOOD]))


def test_dims_are_fixed_in_the_result():
    network = planish.quantize(DENSE, [GOOD], dims={"n": 8}).network
    assert [info.shape for info in (*network.inputs, *network.outputs)] == [(8, 4), (8, 4)]
