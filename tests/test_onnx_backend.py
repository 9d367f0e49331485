"""The onnx package's own backend cases, optimised and on reference kernels. Choose some with `-k`.

Older releases of that package also held cases exported from PyTorch. `make test` runs those too, by setting
ONNX_BACKEND_DATA to the `onnx/backend/test/data` folder of one.
"""

import os
import pickle
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from planish import onnx_backend

KINDS_ON_DISK = ("simple", "pytorch-converted", "pytorch-operator")
DATA = Path(os.environ.get("ONNX_BACKEND_DATA") or Path(onnx.__file__).parent / "backend/test/data")
# Making the node cases takes ten seconds, and reading them back a hundredth of that.
NODE_CASES = Path(__file__).parent.parent / "build" / f"onnx-{onnx.__version__}-node-cases.pickle"

EXCEPTIONS = {
    r"(adagrad|adam|momentum|nesterov_momentum|gradient_of_add)(_.*)?": "a training operator",
    r"bernoulli(_.*)?|training_dropout(_default)?(_mask)?": "holds NumPy's own random draws",
    r"image_decoder_decode_(tiff|webp|jpeg2k)_rgb": "TIFF, WebP and JPEG 2000 are not decoded",
}
# These run, and must fail: the stored answer is not what the graph, as it is spelled, comes to.
DISPUTED = {
    r"dft_inverse(_opset19)?": "holds NumPy's own rounding error, 1.9e-7, where the true value is 0",
    r"logsoftmax_small_log_probability_(?!float16).*_expanded(_ver18)?": (
        "the expansion rounds 1 + tiny to 1 before its Log; the onnx package's evaluator gives 0 as well"
    ),
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "counts ceil_mode's overhang as padding; ONNX Runtime and Planish do not"
    ),
}


@dataclass
class Case:
    name: str
    model: bytes
    data_sets: list
    rtol: float = 1e-3
    atol: float = 1e-7


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def node_cases():
    if not NODE_CASES.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings(action="ignore"):
            cases = load_model_tests(kind="node")
        rows = [
            (
                case.name,
                case.model.SerializeToString(),
                [[[as_array(value) for value in side] for side in data] for data in case.data_sets],
                case.rtol,
                case.atol,
            )
            for case in cases
        ]
        draft = NODE_CASES.with_suffix(f".{os.getpid()}")
        draft.parent.mkdir(exist_ok=True)
        draft.write_bytes(pickle.dumps(rows))
        draft.replace(NODE_CASES)
    return [Case(*row) for row in pickle.loads(NODE_CASES.read_bytes())]


def read_values(folder, role, declared):
    values = []
    for index in range(len(list(folder.glob(f"{role}_*.pb")))):
        content = (folder / f"{role}_{index}.pb").read_bytes()
        if declared[index].type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(content)))
        else:
            values.append(numpy_helper.to_array(onnx.TensorProto.FromString(content)))
    return values


def case_on_disk(folder):
    model = (folder / "model.onnx").read_bytes()
    graph = onnx.load_from_string(model).graph
    data_sets = [
        (read_values(data, "input", graph.input), read_values(data, "output", graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return Case(folder.name, model, data_sets)


def parameter(case):
    name = case.name.removeprefix("test_")
    reasons = [reason for pattern, reason in EXCEPTIONS.items() if re.fullmatch(pattern, name)]
    disputes = [reason for pattern, reason in DISPUTED.items() if re.fullmatch(pattern, name)]
    marks = [pytest.mark.skip(reason=reason) for reason in reasons]
    marks += [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True) for reason in disputes]
    return pytest.param(case, id=name, marks=marks)


def assert_matches(actual, expected, case):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_matches(ours, theirs, case)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if "float" not in actual.dtype.name:
            np.testing.assert_array_equal(actual, expected)
            return
        # The package's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if actual.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol)


FOLDERS = [path.parent for kind in KINDS_ON_DISK for path in sorted((DATA / kind).glob("*/model.onnx"))]


CASES = node_cases() + list(map(case_on_disk, FOLDERS))


@pytest.mark.parametrize("case", [parameter(case) for case in CASES])
def test_case(case, optimize):
    prepared = onnx_backend.prepare(case.model, optimize=optimize)
    for inputs, expected in case.data_sets:
        assert_matches(prepared.run(inputs), expected, case)


@pytest.mark.parametrize("case", [parameter(case) for case in CASES if "_expanded" not in case.name])
def test_case_with_no_rank_declared(case):
    model = onnx.load_from_string(case.model)
    for value in model.graph.input:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    prepared = onnx_backend.prepare(model)
    for inputs, expected in case.data_sets:
        assert_matches(prepared.run(inputs), expected, case)
