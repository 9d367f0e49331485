"""Several models may share one external data file, and an engine carries only what its own model uses."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_text, normal

SECRET = b"weights of another model"
TEXT = """g (float[1,{0}] x, bool c) => (y) {{
    h = MatMul(x, w)
    y = If<then_branch = t () => (p) {{ k = Constant<value = float[1] {{0}}>()  p = Mul(h, k) }},
           else_branch = e () => (q) {{ q = Add(h, row) }}>(c) }}"""


def refer(tensor, array, offset):
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    onnx.external_data_helper.set_external_data(tensor, "shared.bin", offset)
    tensor.ClearField("raw_data")


@pytest.mark.parametrize("size", [4, 300])
@pytest.mark.parametrize("before", [b"", SECRET, SECRET + b"odd"])
def test_only_the_ranges_in_use_are_kept(tmp_path, size, before):
    w, k, x = normal(size, size), np.float32([3]), normal(1, size)
    model = from_text(TEXT.format(size), {"w": w, "row": w[1]})
    (tmp_path / "shared.bin").write_bytes(before + w.tobytes() + SECRET + k.tobytes() + SECRET * 9000)
    refer(model.graph.initializer[0], w, len(before))
    refer(model.graph.initializer[1], w[1], len(before) + w[0].nbytes)
    branch = next(each.g for each in model.graph.node[1].attribute if each.name == "then_branch")
    refer(branch.node[0].attribute[0].t, k, len(before) + w.nbytes + len(SECRET))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    content = planish.build(tmp_path / "model.onnx").serialize()
    (tmp_path / "shared.bin").unlink()
    assert SECRET[:8] not in content and SECRET[-8:] not in content
    assert len(content) < 2.2 * w.nbytes + 8192
    rebuilt = planish.load(content, use_compiled=False)
    assert rebuilt.serialize() == planish.build(content).serialize() == content
    assert_close(rebuilt.run({"x": x, "c": True}), {"y": x @ w * 3})
    assert_close(rebuilt.run({"x": x, "c": False}), {"y": x @ w + w[1]})


def test_a_stored_engine_sheds_the_rest_when_it_is_saved_again():
    stored = Path(__file__).parents[1] / "api/stored/external-data.planish"
    assert SECRET in stored.read_bytes()
    assert SECRET not in planish.load(stored).serialize()
    assert SECRET not in planish.build(stored).serialize()
