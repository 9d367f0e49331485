"""What it costs to run Planish inside ONNX Runtime, rather than by itself."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import runtimes, timing
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo import MODELS, ModelUnavailableError, policies

PROVIDER = "PlanishExecutionProvider"
MEASURED_MODELS = (*(model.name for model in policies.MODELS), "resnet50", "minilm")

MAX_OVERHEAD_SHARE = 0.05
MAX_OVERHEAD_SECONDS = 10e-6


@functools.cache
def provider_devices() -> list[Any]:
    import onnxruntime

    import planish

    onnxruntime.register_execution_provider_library(PROVIDER, planish.ort.library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def provider_options(**settings: object) -> Any:
    """Session options that put Planish first, with these options of its own."""
    options = runtimes.onnxruntime_options(threads=1)
    options.add_provider_for_devices(provider_devices(), {key: str(value) for key, value in settings.items()})
    return options


def provider_session(model: Path | bytes, options: Any) -> Any:
    import onnxruntime

    # Otherwise a failure of the provider would be passed over with a printed line.
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def overhead(name: str, threads: int, seconds: float) -> Iterator[Finding]:
    import planish

    model = MODELS[name]
    inputs = model.inputs()
    engine = planish.build(model.path())
    calls = {"alone": functools.partial(engine.context(threads=threads).run, inputs)}
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder) / "model.onnx"
        engine.save_epcontext(exported)
        for kind, path in (("ONNX", model.path()), ("EPContext", exported)):
            session = provider_session(path, provider_options(threads=threads))
            calls[kind] = functools.partial(session.run, [output.name for output in engine.outputs], inputs)
    times = timing.alternate(
        {kind: functools.partial(timing.elapsed, call) for kind, call in calls.items()}, seconds
    )
    alone = times.pop("alone")
    limit = alone + max(MAX_OVERHEAD_SHARE * alone, MAX_OVERHEAD_SECONDS)
    for kind, inside in times.items():
        yield Finding(
            f"Inside ONNX Runtime, {name} from {kind}, {threads} thread{'s' * (threads > 1)}",
            f"{duration(inside)}; alone {duration(alone)}",
            f"at most {duration(limit)}",
            inside <= limit,
        )


def provider_overhead(settings: Settings) -> Iterator[Finding]:
    import planish

    try:
        provider_devices()
    except planish.Error as reason:
        raise ModelUnavailableError(str(reason)) from reason
    for name in MEASURED_MODELS:
        for threads in settings.threads:
            yield from overhead(name, threads, settings.seconds)
