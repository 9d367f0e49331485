"""Real models on Planish's provider, against ONNX Runtime's own."""

import shutil

import pytest

from bench.zoo import MODELS
from support import provider
from support.compare import assert_close, run_onnxruntime


@provider.each_form
@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_runs_as_one_node_of_ours(name, form, tmp_path):
    model = MODELS[name]
    cases = [model.inputs(**sizes) for sizes in model.cases]
    try:
        outputs, providers = provider.run_profiled(provider.in_form(form, model.path(), tmp_path), cases)
    finally:
        shutil.rmtree(tmp_path)  # pytest keeps its folders, and these files are large.
    assert providers == [provider.OURS]
    assert_close(outputs, [run_onnxruntime(model.path(), inputs) for inputs in cases], model.tolerance)
