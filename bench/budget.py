"""Engines within an error budget, beside ONNX Runtime in fp32; and OpenVINO's NNCF at the same task."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import runtimes, timing
from bench.finding import Finding
from bench.latency import Settings
from bench.zoo import MODELS, Tensors
from bench.zoo.language import packages_for
from bench.zoo.real_inputs import passages, photographs

SAMPLES = 32
MAX_UNSEEN_SHARE = 1.25
MAX_SEARCH_SECONDS = 120
# Each round returns a few layers to fp32. With no limit, it goes on for many minutes.
NNCF_ROUNDS = 10
USUAL_SPEEDUPS, MOBILE_SPEEDUPS = {0.01: 2.0, 0.05: 3.0}, {0.01: 1.5, 0.05: 1.8}
MIN_SPEEDUPS: dict[str, dict[float, float]] = {
    **dict.fromkeys(("minilm", "bert-base", "vit", "dinov2-small", "resnet50"), USUAL_SPEEDUPS),
    **dict.fromkeys(("mobilenetv3-trained", "efficientnet-b0-trained"), MOBILE_SPEEDUPS),
}

Run = Callable[[Tensors], Any]


def error_of(actual: Tensors, expected: Tensors) -> float:
    return max(
        float(np.linalg.norm(actual[name] - exact) / np.linalg.norm(exact))
        for name, exact in expected.items()
    )


class Task:
    def __init__(self, name: str) -> None:
        import planish

        self.path = MODELS[name].path()
        self.fp32 = planish.build(self.path)
        self.samples, self.unseen = (passages if "input_ids" in MODELS[name].inputs() else photographs)(
            SAMPLES
        )
        self.expected = [self.fp32.run(sample) for sample in self.unseen]

    def unseen_error(self, run: Run) -> float:
        return float(np.mean(list(map(error_of, map(run, self.unseen), self.expected))))

    def speedups(self, runner: Callable[[int], Run], settings: Settings) -> Iterator[float]:
        for threads in settings.threads:
            session = runtimes.onnxruntime_session(self.path, runtimes.onnxruntime_options(threads=threads))
            runs: list[Run] = [partial(session.run, None), runner(threads)]
            samplers = {
                side: partial(timing.elapsed, partial(run, self.unseen[0])) for side, run in enumerate(runs)
            }
            times = timing.alternate(samplers, settings.seconds)
            yield times[0] / times[1]


def summary(speedups: list[float], error: float, seconds: float) -> str:
    ratios = " / ".join(f"{each:.2f}" for each in speedups)
    return f"{ratios}x; {error:.2%} off on unseen data; took {seconds:.0f} s"


def context_run(engine: Any, threads: int) -> Any:
    return engine.context(threads=threads).run


def within_budgets(settings: Settings) -> Iterator[Finding]:
    import planish

    for name, targets in MIN_SPEEDUPS.items():
        task = Task(name)
        for budget, target in targets.items():
            engine = planish.build(task.path, samples=task.samples, max_error=budget)
            assert engine.precision_report is not None
            error, seconds = task.unseen_error(engine.run), engine.precision_report.search_seconds
            speedups = list(task.speedups(partial(context_run, engine), settings))
            met = (
                min(speedups) >= target
                and error <= MAX_UNSEEN_SHARE * budget
                and seconds < MAX_SEARCH_SECONDS
            )
            yield Finding(
                f"{name} within {budget:.0%}", summary(speedups, error, seconds), f"{target:g}x", met
            )


def openvino_run(model: Any, threads: int) -> Run:
    import openvino

    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.compile_model(model, "CPU", config).create_infer_request()

    def run(inputs: Tensors) -> Tensors:
        return {port.any_name: value for port, value in request.infer(inputs).items()}

    return run


def nncf_model(task: Task, budget: float) -> Any:
    """It calibrates and judges on the same halves as Planish, by the same measure."""
    import nncf
    import openvino

    judged = [(sample, task.fp32.run(sample)) for sample in task.samples[1::2]]

    def closeness(compiled: Any, cases: Any) -> float:
        errors = [error_of(compiled(sample), expected) for sample, expected in cases]
        return 1 - float(np.mean(errors))

    model = openvino.Core().read_model(task.path)
    model.reshape({name: list(value.shape) for name, value in task.samples[0].items()})
    return nncf.quantize_with_accuracy_control(
        model,
        nncf.Dataset(task.samples[::2]),
        nncf.Dataset(judged, lambda case: case[0]),
        closeness,
        max_drop=budget,
        advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
            max_num_iterations=NNCF_ROUNDS
        ),
        subset_size=SAMPLES // 2,
        model_type=nncf.ModelType.TRANSFORMER if "input_ids" in task.samples[0] else None,
    )


def beside_nncf(settings: Settings) -> Iterator[Finding]:
    """NNCF is asked for 5%, and Planish then for the error that NNCF has reached."""
    import planish

    sys.path.append(str(packages_for("nncf")))
    for name in ("minilm", "mobilenetv3-trained"):
        task = Task(name)
        start = time.perf_counter()
        with contextlib.redirect_stdout(sys.stderr):  # Its progress would land in the report.
            model = nncf_model(task, 0.05)
        seconds = time.perf_counter() - start
        theirs = list(task.speedups(partial(openvino_run, model), settings))
        error = task.unseen_error(openvino_run(model, 1))
        engine = planish.build(task.path, samples=task.samples, max_error=min(error, 0.99))
        assert engine.precision_report is not None
        ours = list(task.speedups(partial(context_run, engine), settings))
        measured = summary(ours, task.unseen_error(engine.run), engine.precision_report.search_seconds)
        yield Finding(
            f"{name} at NNCF's error",
            measured,
            f"NNCF's {summary(theirs, error, seconds)}",
            min(ours) > min(theirs),
        )
