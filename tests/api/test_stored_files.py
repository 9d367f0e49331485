"""Files that released versions wrote. They stand for what users have stored, so they are never made again.

All but `retired-options.planish` were written by commit 8764070, and compute the function `expected`.
"""

from pathlib import Path

import numpy as np
import pytest

import planish
from support import assert_close, normal, provider

STORED = Path(__file__).parent / "stored"
ENGINES = ["plain", "external-data", "default-input", "nnef", "composed"]
EPCONTEXT_MODELS = ["embedded.onnx", "beside.onnx", "compile-api.onnx"]
X = normal(2, 2, 5, 5)


def ramp(*shape):
    """The weights, which every precision holds exactly."""
    return ((np.arange(np.prod(shape)) % 7 - 3) / 4).reshape(shape)


def expected(gain=2):
    padded = np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    features = np.maximum(np.einsum("nchwij,fcij->nfhw", windows, ramp(4, 2, 3, 3)), 0).mean(axis=(2, 3))
    return {"y": (features @ ramp(4, 3) * gain).astype(np.float32)}


@pytest.mark.parametrize("name", [f"{name}.planish" for name in ENGINES] + EPCONTEXT_MODELS)
def test_it_opens_answers_and_can_be_saved_again(name):
    engine = planish.load(STORED / name)
    saved_again = planish.load(engine.serialize(), rebuild=False)
    for each in (engine, saved_again, planish.build(STORED / name)):
        assert [info.name for info in each.inputs] == ["x"]
        assert_close(each.run({"x": X}), expected())


@pytest.mark.parametrize("name", EPCONTEXT_MODELS)
def test_onnx_runtime_runs_it_through_the_provider(name):
    (y,) = provider.session(str(STORED / name)).run(None, {"x": X})
    assert_close({"y": y}, expected())


def test_its_options_hold():
    engine = planish.load(STORED / "options.planish")
    options = {"dims": {"batch": 2}, "precision": "bf16", "disable": ["winograd"], "workspace": 1 << 24}
    assert engine.inputs[0].shape == (2, 2, 5, 5)
    afresh = planish.build(STORED / "plain.planish", **options)
    assert np.array_equal(engine.run({"x": X})["y"], afresh.run({"x": X})["y"])
    assert_close(planish.build(STORED / "options.planish").run({"x": X}), expected())
    for kept in (b'"bf16"', b'"winograd"', b'"neon"', b"16777216"):
        assert kept in engine.serialize()


def test_options_that_no_longer_exist_are_ignored_with_a_warning(caplog):
    engine = planish.load(STORED / "retired-options.planish")
    assert engine.rebuilt
    assert engine.inputs[0].shape == (1, 2)
    assert engine.run({"x": [[1, -2]]})["y"].tolist() == [[7, 0, 3]]
    assert "retired_option" in caplog.text
    assert "retired-pass" in caplog.text
    assert engine.serialize().count(b"compiled/") == 1


def test_an_input_with_a_default_can_be_fed():
    engine = planish.load(STORED / "default-input.planish")
    assert_close(engine.run({"x": X, "gain": [5]}), expected(gain=5))
