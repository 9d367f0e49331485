"""Real models for benchmarks and tests, each with seeded inputs.

A model is exported or downloaded when its path is first asked for. Only `bench.zoo.export`, which
runs in a process of its own, imports PyTorch.
"""

from bench.zoo import classical, detection, packaged, policies, quantized, speech, text, vision
from bench.zoo.model import Model, ModelUnavailableError, Tensors

__all__ = ["MODELS", "Model", "ModelUnavailableError", "Tensors"]

MODELS: dict[str, Model] = {
    model.name: model
    for family in (policies, vision, detection, text, speech, classical, quantized, packaged)
    for model in family.MODELS
}
