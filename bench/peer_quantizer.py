"""ONNX Runtime's static quantiser: the source of the zoo's QDQ models, and the judge of Planish's own."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from bench import runtimes  # noqa: F401  It turns usage reports off.
from bench.zoo import Tensors


class Samples:
    """Inputs, as the quantiser reads them."""

    def __init__(self, samples: Iterable[Tensors]) -> None:
        self.get_next = partial(next, iter(samples), None)


def quantize_static(source: Path, samples: Iterable[Tensors], path: Path, reduce_range: bool = False) -> None:
    """Unsigned activations and signed weights, as its documentation advises for x86."""
    from onnxruntime import quantization

    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path,
        path,
        Samples(samples),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        reduce_range=reduce_range,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
