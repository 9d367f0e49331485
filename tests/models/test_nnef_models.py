"""Real models to and from NNEF, with tract and Khronos' tools on the other side."""

import subprocess
import sys

import nnef
import onnx
import pytest
from onnx.helper import make_node

import planish
from bench.zoo import MODELS
from support.compare import assert_close, run_onnxruntime
from support.nnef_peers import run_in_order, tract_runner, write_with_tract

TOKENS = 32
SIZES = {
    "resnet18": {"height": 224, "width": 224},
    "mobilenetv2": {},
    "minilm": {"tokens": TOKENS},
    "unet": {"height": 32, "width": 48},
}


def assert_matches(name, run, batches=(1, 3)):
    model = MODELS[name]
    order = [info.name for info in planish.inspect(model.path()).inputs]
    for batch in batches:
        inputs = model.inputs(batch=batch, **SIZES[name])
        expected = list(run_onnxruntime(str(model.path()), inputs).values())
        assert_close(run([inputs[key] for key in order]), expected, model.tolerance)


def fixed_dims(name):
    """Every symbolic dimension but the batch."""
    inputs = MODELS[name].inputs(**SIZES[name])
    return {
        symbol: size
        for info in planish.inspect(MODELS[name].path()).inputs
        for symbol, size in zip(info.shape[1:], inputs[info.name].shape[1:], strict=True)
        if isinstance(symbol, str)
    }


def convert_with_khronos(name, path):
    (image,) = MODELS[name].inputs(**SIZES[name]).items()
    options = [
        "--input-format=onnx",
        "--output-format=nnef",
        f"--input-shapes={ {image[0]: image[1].shape} }",
    ]
    files = [f"--input-model={MODELS[name].path()}", f"--output-model={path}"]
    subprocess.run([sys.executable, "-m", "nnef_tools.convert", *options, *files], check=True)


@pytest.mark.parametrize("name", SIZES)
def test_tract_and_planish_run_our_export(name, tmp_path):
    path = tmp_path / "m.nnef.tar"
    planish.export_nnef(MODELS[name].path(), path, dims=fixed_dims(name))
    assert {info.shape[0] for info in planish.inspect(path).inputs} == {"N"}
    assert_matches(name, tract_runner(path))
    assert_matches(name, lambda inputs: run_in_order(path, inputs))


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "unet"])
def test_khronos_tools_run_our_export(name, tmp_path):
    from nnef_tools.interpreter.pytorch import Interpreter

    planish.export_nnef(MODELS[name].path(), tmp_path, batch=2, dialect="khronos", dims=fixed_dims(name))
    nnef.infer_shapes(nnef.load_graph(str(tmp_path)))
    assert_matches(name, lambda inputs: list(Interpreter(str(tmp_path), "cpu")(inputs).values()), [2])


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "minilm"])
def test_we_run_what_tract_writes(name, tmp_path):
    # tract cannot write the exact GELU once it has recognised one, and does not know it as -erf(-x).
    source = onnx.load(MODELS[name].path())
    nodes = []
    for node in source.graph.node:
        if node.op_type != "Erf":
            nodes.append(node)
            continue
        chain = [node.input[0], f"{node.name}/in", f"{node.name}/out", node.output[0]]
        nodes += [
            make_node(op, chain[i : i + 1], chain[i + 1 : i + 2])
            for i, op in enumerate(["Neg", "Erf", "Neg"])
        ]
    del source.graph.node[:]
    source.graph.node.extend(nodes)
    onnx.save(source, tmp_path / "m.onnx")
    path = write_with_tract(tmp_path / "m.onnx", tmp_path / "m.nnef.tar")
    assert_matches(name, lambda inputs: run_in_order(path, inputs))


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "unet"])
def test_we_run_what_khronos_tools_write(name, tmp_path):
    convert_with_khronos(name, tmp_path / "model")
    assert_matches(name, lambda inputs: run_in_order(tmp_path / "model", inputs), [1])
