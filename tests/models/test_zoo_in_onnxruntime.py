"""Real models on Planish's provider, against ONNX Runtime's own."""

import shutil

import numpy as np
import onnx
import pytest

from bench.zoo import MODELS
from support import provider
from support.compare import assert_close, run_onnxruntime
from support.models import from_text, normal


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


def test_weights_past_protobufs_limit_are_read_from_their_data_file(tmp_path):
    rows, columns = 2**19 + 1, 1024
    model = from_text("g (int64[n] ids) => (float[n,1024] y) { y = Gather(table, ids) }")
    table = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, columns])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    last = normal(columns)
    with open(tmp_path / "table.bin", "wb") as file:
        file.seek((rows - 1) * last.nbytes)
        file.write(last.tobytes())
    outputs, providers = provider.run_profiled(tmp_path / "m.onnx", [{"ids": np.int64([rows - 1, 0])}])
    assert providers == [provider.OURS]
    assert_close(outputs, [{"y": np.stack([last, 0 * last])}], 0)
