"""The rows of the benchmark, and the ratio to the fastest peer that each aims for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bench import machine, runtimes
from bench.workload import Workload, repeated_call
from bench.zoo import MODELS, Model, ModelUnavailableError, text
from bench.zoo.packaged import PACKAGED

# More than a context keeps bindings for, so that each step meets a new shape, as in real decoding.
DECODING_STEPS = 40
# Any model takes at most 1.1 times as long as on a peer.
NEVER_BEHIND = 1 / 1.1


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    target: float
    model: Model
    workload: Callable[[], Workload]
    # Empty for all of them.
    peers: tuple[str, ...] = ()


def row(name: str, title: str, target: float, model: str | None = None, **sizes: int) -> Row:
    source = MODELS[model or name]
    return Row(name, title, target, source, lambda: repeated_call(source.path(), source.inputs(**sizes)))


def bf16_row(model: str, title: str, target: float) -> Row:
    plain = row(f"{model}-bf16", title, target, model)

    def workload() -> Workload:
        if not machine.has_bf16():
            raise ModelUnavailableError("not measured, since this CPU has no bf16 dot products")
        return replace(plain.workload(), precision="bf16")

    return replace(plain, workload=workload)


def decoding(model: Model, past: int) -> Workload:
    """One token a call, each with a longer cache than the last. The fp32 model fills the first."""
    rng = np.random.default_rng(0)
    original = model.original or model
    state = text.CACHES[original.name].state
    prompt = runtimes.exact_onnxruntime(original.path())(original.inputs(tokens=past, past=0))
    cache = {name: prompt[source] for name, source in state.items()}
    calls = [text.new_tokens(rng, past=past + step) for step in range(DECODING_STEPS)]
    first = repeated_call(model.path(), calls[0] | cache)
    return replace(first, calls=calls, dims={}, state=state, initial_state=cache)


def decoding_row(name: str, title: str, past: int, target: float) -> Row:
    title = f"{title}, decoding from {past} tokens"
    return Row(f"{name}-{past}", title, target, MODELS[name], partial(decoding, MODELS[name], past))


def goal(on_amd_with_avx512: float, elsewhere: float) -> float:
    return on_amd_with_avx512 if machine.is_amd_with_avx512() else elsewhere


ORDINARY = goal(1.3, 1.15)
DETECTOR = goal(1.7, 1.5)
MEAN_OF_NETWORKS = goal(1.5, 1.4)
SAME_INT8_FILE = 1.25
POLICIES = ("test", "test-complex", "test-recurrent")

GROUPS = {
    "suite": [
        *(row(f"policy-{name}", f"policy {name}", 2.5) for name in POLICIES),
        row("resnet18", "ResNet-18", goal(1.9, 1.8)),
        row("resnet50", "ResNet-50", goal(1.5, 1.4)),
        row("mobilenetv2", "MobileNetV2", goal(1.35, 1.25)),
        row("efficientnet-b0", "EfficientNet-B0", goal(1.5, 1.4)),
        row("minilm", "all-MiniLM-L6-v2, 128 tokens", goal(1.3, 1.2), tokens=128),
        row("bert-base", "BERT-base, 128 tokens", goal(1.25, 1.15), tokens=128),
        row("reranker", "MiniLM reranker, 16 x 128 tokens, 40% full", 2.5, batch=16, percent_full=40),
        row("vit", "ViT-B/16", goal(1.3, 1.2)),
        row("unet", "U-Net, 256x256", ORDINARY, height=256, width=256),
        row("detr", "DETR-ResNet-50, 480x640", ORDINARY, height=480, width=640),
        decoding_row("distilgpt2", "distilgpt2", 64, 1.1),
        decoding_row("distilgpt2", "distilgpt2", 900, 1.1),
        row("piper", "Piper en_US-ljspeech-medium, one sentence", ORDINARY),
    ],
    "narrow": [
        row("resnet50-int8", "ResNet-50, int8 QDQ", SAME_INT8_FILE),
        row("mobilenetv2-int8", "MobileNetV2, int8 QDQ", SAME_INT8_FILE),
        row("resnet50-int8-reduced", "ResNet-50, int8 QDQ, 7-bit weights", SAME_INT8_FILE),
        row("mobilenetv2-int8-reduced", "MobileNetV2, int8 QDQ, 7-bit weights", SAME_INT8_FILE),
        row("minilm-int8", "all-MiniLM-L6-v2, dynamic int8, 128 tokens", SAME_INT8_FILE),
        decoding_row("decoder-int4", "SmolLM2-135M, int4", 64, 1.1),
        bf16_row("resnet50", "ResNet-50, bf16", 1.15),
        bf16_row("bert-base", "BERT-base, bf16, 128 tokens", 1.15),
    ],
    "batch64": [
        row(f"policy-{name}-64", f"policy {name}, batch 64", 1.5, f"policy-{name}", batch=64)
        for name in POLICIES
    ],
    "outside": [
        row("densenet121", "DenseNet-121", ORDINARY),
        row("convnext-tiny", "ConvNeXt-T", ORDINARY),
        row("wav2vec2", "wav2vec 2.0 base, 2 s of audio", ORDINARY),
        row("regnet-y", "RegNetY-1.6GF", ORDINARY),
        row("whisper-encoder", "Whisper-tiny's encoder", ORDINARY),
        row("googlenet", "GoogLeNet", ORDINARY),
        row("swin-tiny", "Swin-T", ORDINARY),
        row("resnext50", "ResNeXt-50", ORDINARY),
        row("forest-1", "Random forest, one row", 1.0, "random-forest-tensors"),
        row("forest-1000", "Random forest, 1,000 rows", 1.0, "random-forest-tensors", batch=1000),
    ],
    "detectors": [
        row("yolov8n", "YOLOv8n", DETECTOR),
        row("yolov8n-nms", "YOLOv8n with NMS", DETECTOR),
        row("yolo11n", "YOLO11n", DETECTOR),
        row("yolo11n-nms", "YOLO11n with NMS", DETECTOR),
    ],
    "packaged": [
        replace(
            row("whisper-merged", "Whisper-tiny's merged decoder, one token", 1.4), peers=("onnxruntime",)
        ),
        # Their packages run them on ONNX Runtime, and one of them crashes OpenVINO.
        *(replace(row(entry.name, entry.title, NEVER_BEHIND), peers=("onnxruntime",)) for entry in PACKAGED),
    ],
    # No kernel was tuned with these in view.
    "unseen": [
        row("inception-v3", "Inception v3", ORDINARY),
        row("mnasnet", "MnasNet", ORDINARY),
        row("maxvit-tiny", "MaxViT-T", ORDINARY),
    ],
}
