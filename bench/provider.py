"""What it costs to run Planish inside ONNX Runtime, rather than by itself."""

import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import runtimes, timing
from bench.finding import Finding
from bench.latency import Settings
from bench.units import duration
from bench.zoo import MODELS, ModelUnavailableError, Tensors, policies

PROVIDER = "PlanishExecutionProvider"
PROGRAM = Path(__file__).parents[1] / "build/dev/bench/provider_cost"
LARGE_MODELS = ["resnet50", "minilm"]
SMALL_MODELS = [model.name for model in policies.MODELS]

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


def empty_call(inputs: Tensors, output_count: int) -> Callable[[], object]:
    """What ONNX Runtime costs by itself: a model with as many inputs and outputs, that reads one shape."""
    from onnx import ValueInfoProto, helper

    names = [f"shape{index}" for index in range(output_count)]
    graph = helper.make_graph(
        [helper.make_node("Shape", [next(iter(inputs))], [name]) for name in names],
        "empty",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in inputs.items()
        ],
        [ValueInfoProto(name=name) for name in names],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = runtimes.onnxruntime_session(model.SerializeToString(), runtimes.onnxruntime_options(threads=1))
    return functools.partial(session.run, names, inputs)


def bound_call(session: Any, inputs: Tensors, outputs: Tensors) -> Callable[[], object]:
    """ONNX Runtime's own way round the cost of converting arrays: buffers that are bound once."""
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return functools.partial(session.run_with_iobinding, binding)


@contextmanager
def both_forms(name: str) -> Iterator[dict[str, Path]]:
    import planish

    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder) / "model.onnx"
        planish.build(MODELS[name].path()).save_epcontext(exported)
        yield {"ONNX": MODELS[name].path(), "EPContext": exported}


def finding(what: str, inside: float, alone: float, empty: float = 0) -> Finding:
    """`empty` is what ONNX Runtime takes by itself, which no provider can save."""
    limit = alone + empty + max(MAX_OVERHEAD_SHARE * alone, MAX_OVERHEAD_SECONDS)
    note = f", an empty model {duration(empty)}" if empty else ""
    measured = f"{duration(inside)}; alone {duration(alone)}{note}"
    return Finding(f"Inside ONNX Runtime, {what}", measured, f"at most {duration(limit)}", inside <= limit)


def from_python(name: str, forms: dict[str, Path], threads: int, seconds: float) -> Iterator[Finding]:
    import planish

    inputs = MODELS[name].inputs()
    engine = planish.build(forms["ONNX"])
    calls: dict[str, Callable[[], object]] = {
        "alone": functools.partial(engine.context(threads=threads).run, inputs),
        "empty": empty_call(inputs, len(engine.outputs)),
    }
    outputs = engine.run(inputs)
    for form, path in forms.items():
        session = provider_session(path, provider_options(threads=threads))
        calls[f"{form}, run"] = functools.partial(session.run, list(outputs), inputs)
        if name in SMALL_MODELS:
            calls[f"{form}, run_with_iobinding"] = bound_call(session, inputs, outputs)
    times = timing.alternate({key: functools.partial(timing.elapsed, calls[key]) for key in calls}, seconds)
    alone, empty = times.pop("alone"), times.pop("empty")
    for way, inside in times.items():
        what = f"{name} as {way}, Python, {threads} thread{'s' * (threads > 1)}"
        yield finding(what, inside, alone, empty if way.endswith("run") else 0)


def from_c(name: str, forms: dict[str, Path]) -> Iterator[Finding]:
    """On the library that comes in the same package, as bench/provider_cost.cpp measures it."""
    import onnxruntime

    import planish

    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    for form, path in forms.items():
        timing.wait_until_idle()
        inside, alone = subprocess.check_output([PROGRAM, library, planish.ort.library_path(), path]).split()
        yield finding(f"{name} as {form}, C, 1 thread", float(inside), float(alone))


def provider_overhead(settings: Settings) -> Iterator[Finding]:
    import planish

    try:
        provider_devices()
    except planish.Error as reason:
        raise ModelUnavailableError(str(reason)) from reason
    for name in (*LARGE_MODELS, *SMALL_MODELS):
        with both_forms(name) as forms:
            for threads in settings.threads:
                yield from from_python(name, forms, threads, settings.seconds)
            # These are over so soon that the language of the caller matters.
            if name in SMALL_MODELS:
                yield from from_c(name, forms)
