"""What a policy costs when it is built from the NNEF that tract wrote, beside its ONNX original."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import timing
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo import Tensors, policies

BATCHES = (1, 64)
MAX_RATIO = 1.2


def sampler(path: Path, inputs: Tensors) -> Callable[[], float]:
    import planish

    engine = planish.build(path)
    # NNEF changes the inputs' names, but not their order.
    named = {info.name: array for info, array in zip(engine.inputs, inputs.values(), strict=True)}
    return partial(timing.elapsed, partial(engine.context(threads=1).run, named))


def nnef_cost(settings: Settings) -> Iterator[Finding]:
    for model in policies.MODELS:
        paths = [model.path(), model.path().with_suffix(".nnef.tar")]
        for batch in BATCHES:
            samplers = {path: sampler(path, model.inputs(batch=batch)) for path in paths}
            original, converted = timing.alternate(samplers, settings.seconds / len(BATCHES)).values()
            yield Finding(
                f"From NNEF, {model.name}, batch {batch}",
                f"{duration(converted)}; {converted / original:.2f}x the time from ONNX",
                f"at most {MAX_RATIO}x",
                converted <= MAX_RATIO * original,
            )
