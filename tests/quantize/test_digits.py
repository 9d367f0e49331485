"""The trained digit classifier, on digits that it was not trained on."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import planish
from bench.agreement import distance
from bench.peer_quantizer import quantize_static
from bench.runtimes import exact_onnxruntime
from support import run

FOLDER = Path(__file__).parents[2] / "examples" / "digits"
MODEL = FOLDER / "digits.onnx"


@pytest.fixture(scope="module")
def digits():
    """Calibration samples, and the held-out inputs and labels, split as train.py does it."""
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    seen, held, _, labels = train_test_split(
        images, data.target, test_size=0.2, stratify=data.target, random_state=0
    )
    np.testing.assert_array_equal(
        held[np.unique(labels, return_index=True)[1]], np.load(FOLDER / "images.npy")
    )
    return [{"images": batch} for batch in np.split(seen[:256], 8)], {"images": held}, labels


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_int8_loses_under_one_point(digits, method):
    samples, held, labels = digits
    network = planish.quantize(MODEL, samples, method=method, layer_samples=0).network
    before, ours, theirs = (
        100 * np.mean(outputs["probabilities"].argmax(axis=1) == labels)
        for outputs in (run(MODEL, held), run(network, held), exact_onnxruntime(network.serialize())(held))
    )
    assert before > 97
    assert min(ours, theirs) > before - 1


def test_it_is_no_further_from_fp32_than_onnx_runtimes_quantiser(digits, tmp_path):
    samples, held, _ = digits
    planish.quantize(MODEL, samples, tmp_path / "ours.onnx", layer_samples=0)
    quantize_static(MODEL, samples, tmp_path / "theirs.onnx")
    ours, theirs, fp32 = (
        exact_onnxruntime(path)(held)["probabilities"]
        for path in (tmp_path / "ours.onnx", tmp_path / "theirs.onnx", MODEL)
    )
    print(distance(ours, fp32), distance(theirs, fp32))
    assert 0 < distance(ours, fp32) <= distance(theirs, fp32)
