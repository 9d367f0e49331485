"""Quantised forms of other models in the zoo.

Those ending in -reduced have 7-bit weights, which ONNX Runtime advises for x86 without VNNI.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bench.zoo import text, vision
from bench.zoo.model import Model, batches

ORIGINALS = {model.name: model for model in (*vision.MODELS, *text.MODELS)}


def quantized(name: str, original: str, cases: Sequence[Mapping[str, int]]) -> Model:
    return replace(ORIGINALS[original], name=name, cases=cases, original=ORIGINALS[original])


MODELS = [
    quantized("resnet50-int8", "resnet50", [{}, {"batch": 2, "height": 97, "width": 161}]),
    quantized("resnet50-int8-reduced", "resnet50", batches(1)),
    quantized("mobilenetv2-int8", "mobilenetv2", batches(1, 3)),
    quantized("mobilenetv2-int8-reduced", "mobilenetv2", batches(1)),
    quantized("minilm-int8", "minilm", text.SENTENCE_SIZES),
    # A random cache would make the fp32 model's answer, and so the bound, meaningless.
    quantized("decoder-int4", "smollm2", [{"tokens": 1, "past": 0}, {"batch": 2, "tokens": 19, "past": 0}]),
]
