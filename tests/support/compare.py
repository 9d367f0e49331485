"""Running a model on Planish and on ONNX Runtime, and comparing what comes out."""

import os

import numpy as np

import planish
from support.local_sizes import local_sizes

# The largest error allowed in an element, as a fraction of the size of the values around it.
TOLERANCE = 1e-4
ONNXRUNTIME_FATAL_ONLY = 4


def run(model, inputs=None, **options):
    """Builds with these options, such as `optimize=False`, and gives the dict of outputs."""
    return planish.build(model, **options).run(inputs or {})


def compiled_bytes(model, **options):
    """What an engine holds besides the model itself."""
    return len(planish.build(model, **options).serialize()) - model.ByteSize()


def run_onnxruntime(model, inputs=None):
    """With its rewrites off, since they have mistakes of their own."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = ONNXRUNTIME_FATAL_ONLY
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs or {}), strict=True))


def assert_runtimes_agree(model, inputs=None, expected=None, tolerance=TOLERANCE, **options):
    """Checks Planish, unoptimised and optimised, against `expected` or else ONNX Runtime.

    `expected` is a dict, or a list of the outputs in order. Returns the optimised outputs.
    """
    if expected is None:
        expected = run_onnxruntime(model, inputs)
    for label, optimize in (("unoptimised", False), ("optimised", True)):
        outputs = run(model, inputs, optimize=optimize, **options)
        assert_close(
            outputs if isinstance(expected, dict) else list(outputs.values()), expected, tolerance, label
        )
    return outputs


def assert_close(actual, expected, tolerance=TOLERANCE, where="result"):
    """Compares arrays, or dicts and lists of them.

    Types and shapes must be the same, and so must everything but finite floats.
    """
    __tracebackhide__ = True
    if expected is None:
        assert actual is None, f"{where} is {actual!r}, not None"
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), f"{where} has {list(actual)}, not {list(expected)}"
        for key, value in expected.items():
            assert_close(actual[key], value, tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert isinstance(actual, list), f"{where} is not a list"
        assert len(actual) == len(expected), f"{where} has {len(actual)} items, not {len(expected)}"
        for index, value in enumerate(expected):
            assert_close(actual[index], value, tolerance, f"{where}[{index}]")
    else:
        _assert_arrays_close(np.asarray(actual), np.asarray(expected), tolerance, where)


def _assert_arrays_close(actual, expected, tolerance, where):
    __tracebackhide__ = True
    found, wanted = (f"{array.dtype}{list(array.shape)}" for array in (actual, expected))
    assert found == wanted, f"{where} is {found}, not {wanted}"
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=where)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    allowed = tolerance * local_sizes(expected, tolerance)
    with np.errstate(invalid="ignore"):
        agrees = (actual == expected) | (abs(actual - expected) <= allowed)
    wrong = np.argwhere(~(agrees | (np.isnan(actual) & np.isnan(expected))))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{where} differs in {len(wrong)} of {expected.size} elements; at {list(first)} it is"
            f" {actual[first]}, not {expected[first]} within {allowed[first]:.2g}"
        )
