"""The zoo's fp32 files after ONNX Runtime's quantisers, so that no peer is given a file made by Planish."""

from functools import partial
from pathlib import Path

from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.peer_quantizer import quantize_static
from bench.zoo import MODELS
from bench.zoo.export import Writer

CALIBRATION_SEEDS = range(100, 116)
INT4_BLOCK = 32
# Lets a runtime round activations to int8, which is where ONNX Runtime is fastest.
INT8_ACCURACY_LEVEL = 4


def write_static(name: str, path: Path, reduce_range: bool = False) -> None:
    model = MODELS[name]
    quantize_static(model.path(), map(model.inputs, CALIBRATION_SEEDS), path, reduce_range)


def write_dynamic(name: str, path: Path) -> None:
    quantization.quantize_dynamic(MODELS[name].path(), path, per_channel=True)


def write_int4(name: str, path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(
        str(MODELS[name].path()), block_size=INT4_BLOCK, is_symmetric=True, accuracy_level=INT8_ACCURACY_LEVEL
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


WRITERS: dict[str, Writer] = {
    "resnet50-int8": partial(write_static, "resnet50"),
    "mobilenetv2-int8": partial(write_static, "mobilenetv2"),
    "resnet50-int8-reduced": partial(write_static, "resnet50", reduce_range=True),
    "mobilenetv2-int8-reduced": partial(write_static, "mobilenetv2", reduce_range=True),
    "minilm-int8": partial(write_dynamic, "minilm"),
    "decoder-int4": partial(write_int4, "smollm2"),
}
