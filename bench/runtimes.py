"""Planish and its peers, each at its best settings for the precision, and called with a dict of arrays.

Each is imported on use, so that a process that measures memory holds only one of them.
"""

import os
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.workload import Runner, Workload, carrying_state
from bench.zoo import Tensors

PLANISH = "planish"
PEERS = ("onnxruntime", "openvino", "tract")
TITLES = {PLANISH: "Planish", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "tract": "tract"}
# tract's Python package has no setting for threads.
SINGLE_THREADED = {"tract"}
WITH_BF16 = {PLANISH, "openvino"}

ONNXRUNTIME_ERRORS_ONLY = 3

# A benchmark should send no usage reports. OpenVINO does without when this import fails.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def load_planish(workload: Workload, threads: int) -> Runner:
    import planish

    shapes = {name: [shape] for name, shape in workload.fixed_shapes().items()}
    engine = planish.build(workload.path, shapes=shapes, precision=workload.precision)
    context = engine.context(threads=threads, state=dict(workload.state))
    return Runner(context.run, context.set_state)


def onnxruntime_options(threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = ONNXRUNTIME_ERRORS_ONLY
    return options


def onnxruntime_session(model: Path | bytes, options: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnxruntime_call(session: Any) -> Callable[[Tensors], Tensors]:
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def exact_onnxruntime(model: Path | bytes) -> Callable[[Tensors], Tensors]:
    """With integer sums that never saturate. By default they do, on x86 without VNNI."""
    options = onnxruntime_options(threads=1)
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime_call(onnxruntime_session(model, options))


def load_onnxruntime(workload: Workload, threads: int) -> Runner:
    options = onnxruntime_options(threads)
    for name, size in workload.dims.items():
        options.add_free_dimension_override_by_name(name, size)
    return carrying_state(onnxruntime_call(onnxruntime_session(workload.path, options)), workload.state)


def load_openvino(workload: Workload, threads: int) -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(workload.path)
    if shapes := workload.fixed_shapes():
        model.reshape({name: list(shape) for name, shape in shapes.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        # The default is bf16 where the CPU has it.
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[workload.precision],
        "INFERENCE_NUM_THREADS": threads,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    # A shared output is overwritten by the next call, so it cannot be that call's input.
    share_outputs = not workload.state

    def run(inputs: Tensors) -> Tensors:
        results = request.infer(inputs, share_inputs=True, share_outputs=share_outputs)
        return dict(zip(workload.outputs, results.values(), strict=True))

    return carrying_state(run, workload.state)


def load_tract(workload: Workload, threads: int) -> Runner:
    import tract

    model = tract.onnx().load(workload.path)
    names = [model.input_name(index) for index in range(model.input_count())]
    for name, shape in workload.fixed_shapes().items():
        element = tract.Tensor.from_numpy(workload.calls[0][name]).datum_type()
        model.set_input_fact(names.index(name), ",".join([*map(str, shape), element.name.lower()]))
    for index in range(model.output_count()):
        model.set_output_fact(index, None)
    session = model.into_model().into_runnable().spawn_state()

    def run(inputs: Tensors) -> Tensors:
        results = session.run([inputs[name] for name in names])
        return {name: result.to_numpy() for name, result in zip(workload.outputs, results, strict=True)}

    return carrying_state(run, workload.state)


LOADERS: dict[str, Callable[[Workload, int], Runner]] = {
    PLANISH: load_planish,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "tract": load_tract,
}


def peer_versions(peers: list[str]) -> dict[str, str]:
    return {peer: metadata.version(peer) for peer in peers}
