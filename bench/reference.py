"""One run of the unoptimised graph in ONNX Runtime: the expected outputs, and the work they took."""

import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from bench import runtimes
from bench.workload import Workload, carrying_state
from bench.zoo import Tensors

Shapes = list[list[int]]

# The first three inputs of LSTM and GRU: X [steps, batch, features], W and R.
RECURRENT = ("LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class Reference:
    outputs: Tensors
    multiply_adds: float  # In each call.
    weight_bytes: int
    # Those of the fp32 model, if this one is quantised.
    original_outputs: Tensors | None = None
    # Those of a run that sums in double, if the model amplifies rounding.
    exact_outputs: Tensors | None = None


def direct_multiply_adds(operator: str, inputs: Shapes, outputs: Shapes) -> int:
    """The count that the operator's definition gives, with no Winograd or other saving."""
    if operator == "Conv":
        return math.prod(outputs[0]) * math.prod(inputs[1][1:])
    if operator == "ConvTranspose":
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])
    if operator == "MatMul":
        return math.prod(outputs[0]) * inputs[0][-1]
    if operator == "Gemm":
        return math.prod(inputs[0]) * outputs[0][1]
    if operator in RECURRENT:
        sequence, weights, recurrent_weights = inputs[:3]
        return math.prod(sequence[:2]) * (math.prod(weights) + math.prod(recurrent_weights))
    return 0


def profiled_multiply_adds(events: list[dict[str, Any]]) -> int:
    def shapes(typed: list[dict[str, list[int]]]) -> Shapes:
        return [shape for entry in typed for shape in entry.values()]

    nodes = [event["args"] for event in events if "input_type_shape" in event.get("args", {})]
    return sum(
        direct_multiply_adds(
            node["op_name"], shapes(node["input_type_shape"]), shapes(node["output_type_shape"])
        )
        for node in nodes
    )


def weight_bytes(path: Path) -> int:
    """Leaves out embedding tables, of which a call reads only a few rows."""
    graph = onnx.load(path).graph
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in read
    )


def run_reference(workload: Workload) -> Reference:
    import onnxruntime

    options = runtimes.onnxruntime_options(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # The profile omits the shapes of weights that have been packed.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = str(Path(folder) / "profile")
        session = runtimes.onnxruntime_session(workload.path, options)
        outputs = workload.play(carrying_state(runtimes.onnxruntime_call(session), workload.state))
        events = json.loads(Path(session.end_profiling()).read_bytes())
    multiply_adds = profiled_multiply_adds(events) / len(workload.calls)
    # Narrower arithmetic is not bound by the fp32 peak.
    return Reference(
        outputs, multiply_adds if workload.precision == "fp32" else 0, weight_bytes(workload.path)
    )


def run_quantized_reference(workload: Workload, original: Path) -> Reference:
    exact, fp32 = (
        workload.play(carrying_state(runtimes.exact_onnxruntime(path), workload.state))
        for path in (workload.path, original)
    )
    return Reference(exact, 0, weight_bytes(workload.path), fp32)


def run_in_double(workload: Workload) -> Tensors:
    """On Planish's reference kernels."""
    import planish

    return workload.play(carrying_state(planish.build(workload.path, optimize=False).run, workload.state))
