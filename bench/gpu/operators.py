"""The onnx package's operator cases, on the GPU and on the reference kernels."""

import os
import sys
import warnings
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import planish
from bench.gpu import FAILED, PASSED, report

# As a share of an output's largest value. Fused steps skip the roundings between nodes of a narrow type.
TOLERANCES = {"float16": 2.0**-7, "bfloat16": 2.0**-4}
TOLERANCE = 1e-4


def assert_same(actual: Any, expected: Any) -> None:
    if isinstance(expected, list):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, np.ndarray) and "float" in expected.dtype.name:
        assert actual.dtype == expected.dtype
        wanted = expected.astype(np.float64)
        allowed = TOLERANCES.get(expected.dtype.name, TOLERANCE) * np.abs(wanted[np.isfinite(wanted)]).max(
            initial=0
        )
        np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol=0, atol=allowed, strict=True)
    else:
        np.testing.assert_equal(actual, expected)


def outputs_of(case: Any, **options: Any) -> list[Any]:
    engine = planish.build(case.model.SerializeToString(), **options)
    values = [
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for value in case.data_sets[0][0]
    ]
    inputs = dict(zip((info.name for info in engine.inputs), values, strict=True))
    context = engine.context(seed=1)
    # On a GPU the second run replays a graph.
    return [list(context.run(inputs).values()) for _ in range(2)]


def report_cases(shard: int, count: int, failures: list[str]) -> None:
    detail = f"{count - len(failures)} of {count} agree with the reference kernels {' '.join(failures[:3])}"
    report(f"operator cases, part {shard + 1}", FAILED if failures or count == 0 else PASSED, detail)


def main(shard: int, shards: int, first: int = 0) -> None:
    with warnings.catch_warnings(action="ignore"):
        cases = sorted(load_model_tests(kind="node"), key=lambda case: case.name)[shard::shards]
    failures, count = [], 0
    for place, case in enumerate(cases[first:], first):
        try:
            expected = outputs_of(case, optimize=False)
        except planish.Error:
            continue
        count += 1
        try:
            assert_same(outputs_of(case, backend="cuda", disable=["cuda-self-check"]), expected)
        except (planish.Error, AssertionError) as problem:
            print(case.name, problem)
            failures.append(case.name)
            if isinstance(problem, planish.Error) and problem.code == "run_failed":
                # The GPU may refuse this process from now on, so another goes on.
                report_cases(shard, count, failures)
                os.execv(sys.executable, [*sys.orig_argv[: len(sys.orig_argv) - (first > 0)], str(place + 1)])
    report_cases(shard, count, failures)


if __name__ == "__main__":
    main(*map(int, sys.argv[3:]))
