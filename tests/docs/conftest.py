"""The files that the manual's samples name."""

import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from samples import ROOT

from support import decoders, detectors, from_text, normal
from support.command import saved

CLASSIFIER = """g (float[batch,3,224,224] x) => (float[batch,1000] y) {
    maps = Conv<strides = [8, 8]>(x, filters)
    active = Relu(maps)
    pooled = GlobalAveragePool(active)
    flat = Flatten(pooled)
    y = Gemm(flat, weights)
}"""
POLICY = """g (float[n,4] features, float[n,2] epsilon, float[n,2] h_in) => (actions, h_out) {
    mean = MatMul(features, weights)
    h_out = Add(mean, h_in)
    actions = Add(h_out, epsilon)
}"""
DECODER = """g (int64[1,1] input_ids, float[1,length,4] past) => (logits, present) {
    token = Gather(table, input_ids)
    present = Concat<axis = 1>(past, token)
    logits = ReduceSum(present)
}"""
ENCODER = """g (int64[n,t] input_ids, int64[n,t] attention_mask) => (last_hidden_state) {
    last_hidden_state = Gather(table, input_ids)
}"""
RESIZE = "g (float[batch,3,h,w] photo) => (resized) { resized = Resize<axes = [2, 3]>(photo, , , sizes) }"
LABELLER = """g (float[n,2] x) => (label, maps) {
    label = ArgMax<axis = 1>(x)
    maps = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)
}"""


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    classifier = from_text(CLASSIFIER, {"filters": normal(8, 3, 3, 3), "weights": normal(8, 1000)})
    classifier.graph.node[-1].name = "/head/Gemm"
    for name, model in {
        "model": classifier,
        "resnet18": classifier,
        "yolo11n": detectors.yolo(),
        "policy": from_text(POLICY, {"weights": normal(4, 2)}),
        "decoder": from_text(DECODER, {"table": normal(5, 4)}),
        "encoder": from_text(ENCODER, {"table": normal(5, 4)}),
        "resize": from_text(RESIZE, {"sizes": [224, 224]}),
        "labeller": from_text(LABELLER),
    }.items():
        saved(model, folder / f"{name}.onnx")
    decoders.chat_folder(folder / "smollm2")
    decoders.encoder_decoder_folder(folder / "whisper", is_merged=True, reads_tokens=False)
    (folder / "program.py").write_text("import onnxruntime; onnxruntime.InferenceSession('model.onnx')")
    (folder / "model.plan").write_bytes(b"a plan")
    for name in ("photos", "samples"):
        (folder / name).mkdir()
    for name in ("x.npy", "samples/x.npy"):
        np.save(folder / name, normal(1, 3, 224, 224))
    for name in ("cat.jpg", "photos/cat.jpg", "photos/other.jpg"):
        Image.radial_gradient("L").convert("RGB").save(folder / name)
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


@pytest.fixture
def in_scene(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(scene, tmp_path / "scene", symlinks=True))
