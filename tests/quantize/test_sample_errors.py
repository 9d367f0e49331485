"""Errors are measured sample by sample, so that large values cannot hide the ruin of small ones."""

import numpy as np
import pytest

import planish
from bench.agreement import distance
from support import from_text, normal, run
from support.onnx_text import refusal

DENSE = from_text("g (float[n,16] x) => (y) { y = MatMul(x, w) }", {"w": normal(16, 16)})


def samples_with(outliers):
    samples = [{"x": normal(4, 16, seed=seed)} for seed in range(8)]
    for index, value in outliers.items():
        samples[index]["x"][1, 5] = value
    return samples


def true_errors(result, samples):
    return np.array([distance(run(result.network, x)["y"], run(DENSE, x)["y"]) for x in samples])


def test_each_sample_weighs_the_same_and_the_worst_is_named():
    samples = samples_with({3: -9999})
    result = planish.quantize(DENSE, samples, keep_outliers=True, allow_error=2)
    errors = true_errors(result, samples[:3] + samples[4:])
    assert errors.min() > 0.9 and result.outputs["y"] > 0.9

    samples = samples_with({})
    result = planish.quantize(DENSE, samples)
    errors = true_errors(result, samples)
    assert result.outputs["y"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert result.worst["y"] == planish.SampleError(
        f"sample {errors.argmax()}", pytest.approx(errors.max(), rel=1e-4)
    )


@pytest.mark.parametrize("outliers", [{3: -9999}, {0: 150}, {7: 1e20, 2: 500}])
def test_outlying_samples_are_left_out_with_a_warning(outliers, caplog):
    samples = samples_with(outliers)
    fractions = []
    result = planish.quantize(DENSE, samples, progress=lambda _, fraction: fractions.append(fraction))
    assert result.left_out == [f"sample {index}" for index in outliers]
    assert all(f"{name} is left out" in caplog.text for name in result.left_out)
    others = [sample for index, sample in enumerate(samples) if index not in outliers]
    assert result.network.serialize() == planish.quantize(DENSE, others).network.serialize()
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_a_wide_sample_that_harms_no_other_stays():
    model = from_text(
        "g (float[n,16] x) => (y) { a = MatMul(x, w)  y = Add(a, b) }",
        {"w": normal(16, 16), "b": 100 + normal(16)},
    )
    assert planish.quantize(model, samples_with({3: 50})).left_out == []


@pytest.mark.parametrize(
    "samples",
    [
        samples_with(dict.fromkeys(range(4), -9999)),
        samples_with(dict.fromkeys(range(8), -9999)),
        samples_with({1: -9999})[:2],
        [{"x": np.concatenate([sample["x"] for sample in samples_with({3: -9999})])}],
    ],
    ids=["in half", "in all", "in one of two", "in one row of a batch"],
)
def test_outliers_that_cannot_be_left_out_are_refused(samples):
    assert "ruins the model" in str(refusal("run_failed", planish.quantize, DENSE, samples))


def test_scores_that_are_lost_beside_boxes_are_seen():
    weights = normal(6, 16, 1) * np.float32([100] * 4 + [0.05] * 2)[:, None, None]
    model = from_text("g (float[1,16,200] x) => (y) { y = Conv(x, w) }", {"w": weights})
    assert "ruins" in str(refusal("run_failed", planish.quantize, model, [{"x": normal(1, 16, 200)}]))


def test_a_score_that_is_near_zero_by_chance_is_no_ruin():
    model = from_text("g (float[1,16] x) => (y) { y = MatMul(x, w) }", {"w": normal(16, 1)})
    samples = [{"x": normal(1, 16, seed=seed)} for seed in range(200)] + [
        {"x": np.zeros((1, 16), np.float32)}
    ]
    assert planish.quantize(model, samples).worst["y"].error < 0.3


def test_a_changed_ranking_is_a_warning(caplog):
    model = from_text(
        "g (float[1,16] x) => (order) { y = MatMul(x, w)  best, order = TopK(y, k) }",
        {"w": normal(16, 2000), "k": np.int64([500])},
    )
    assert planish.quantize(model, [{"x": normal(1, 16)}]).outputs["order"] > 0.5
    assert "order or length depends on the data" in caplog.text
