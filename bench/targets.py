"""The targets other than latency: building, loading, new shapes, memory and idling."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import memory, runtimes, timing
from bench.agents import agent_cost
from bench.budget import beside_nncf, within_budgets
from bench.clients import client_speed
from bench.finding import Finding
from bench.generation import generation
from bench.latency import Settings
from bench.nnef import nnef_cost
from bench.operators.sweep import operator_sweep
from bench.pictures import picture_speed
from bench.provider import provider_overhead
from bench.serving import many_callers, served_rate
from bench.units import duration, size
from bench.workload import repeated_call
from bench.zoo import MODELS

TYPICAL_MODELS = ("resnet50", "mobilenetv2", "minilm")

MAX_BUILD_RATIO = 2
MAX_BUILD_SECONDS = {"resnet50": 2.0}
MIN_LOAD_SPEEDUP = {"read": 4, "mapped": 10}
MIN_INT8_SPEEDUP = 2.5
NEW_SHAPE_SLACK_SECONDS = 1e-3
NEW_SHAPE_SLACK_SHARE = 0.1
NEW_LENGTHS = range(100, 131)
MAX_MEMORY_GROWTH = 0.02
IDLE_AFTER_SECONDS = 0.01
IDLE_WATCH_SECONDS = 0.5
# Going to sleep and waking costs the measuring thread itself a little.
MAX_IDLE_CPU_SECONDS = 1e-3


@contextmanager
def saved_engine(model: str) -> Iterator[Path]:
    import planish

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.planish"
        planish.build(MODELS[model].path()).save(path)
        yield path


def beside_session_creation(model: str, actions: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The time of each action, and under "session" that of ONNX Runtime opening the model."""
    options = runtimes.onnxruntime_options(threads=1)
    session = partial(runtimes.onnxruntime_session, MODELS[model].path(), options)
    everything = actions | {"session": session}
    return timing.alternate({name: partial(timing.elapsed, act) for name, act in everything.items()}, 0)


def build_time(settings: Settings) -> Iterator[Finding]:
    import planish

    for model in TYPICAL_MODELS:
        times = beside_session_creation(model, {"build": partial(planish.build, MODELS[model].path())})
        limit = MAX_BUILD_RATIO * times["session"]
        limit = min(limit, MAX_BUILD_SECONDS.get(model, limit))
        measured = f"{duration(times['build'])}; ONNX Runtime {duration(times['session'])}"
        yield Finding(f"Build {model}", measured, f"at most {duration(limit)}", times["build"] <= limit)


def load_time(settings: Settings) -> Iterator[Finding]:
    import planish

    for model in TYPICAL_MODELS:
        with saved_engine(model) as engine:
            load = partial(planish.load, engine)
            times = beside_session_creation(model, {"read": load, "mapped": partial(load, mmap=True)})
        for way, target in MIN_LOAD_SPEEDUP.items():
            speedup = times["session"] / times[way]
            measured = f"{duration(times[way])}; {speedup:.1f}x ONNX Runtime's speed"
            yield Finding(f"Load {model}, {way}", measured, f"{target}x", speedup >= target)


def new_shape(settings: Settings) -> Iterator[Finding]:
    import planish

    model = MODELS["minilm"]
    context = planish.build(model.path()).context(threads=1)
    context.run(model.inputs(tokens=NEW_LENGTHS[0] - 1))
    calls = [partial(context.run, model.inputs(tokens=tokens)) for tokens in NEW_LENGTHS]
    pairs = [(timing.elapsed(call), timing.elapsed(call)) for call in calls]
    extra = statistics.median(first - again for first, again in pairs)
    repeated = statistics.median(again for _, again in pairs)
    limit = max(NEW_SHAPE_SLACK_SECONDS, NEW_SHAPE_SLACK_SHARE * repeated)
    measured = f"{duration(extra)} more than a repeated call of {duration(repeated)}"
    yield Finding("First call at a new shape, minilm", measured, f"at most {duration(limit)}", extra <= limit)


def peak_memory(settings: Settings) -> Iterator[Finding]:
    for model in TYPICAL_MODELS:
        workload = repeated_call(MODELS[model].path(), MODELS[model].inputs())
        with saved_engine(model) as engine:
            ours = memory.in_fresh_process(memory.engine_peak, engine, workload.calls[0])
        least, peer = min(
            (memory.in_fresh_process(memory.peer_peak, peer, workload), peer) for peer in settings.peers
        )
        target = f"below {runtimes.TITLES[peer]}'s {size(least)}"
        yield Finding(f"Peak memory, {model}", size(ours), target, ours < least)


def many_shapes(settings: Settings) -> Iterator[Finding]:
    with saved_engine("resnet18") as engine:
        early, late = memory.in_fresh_process(memory.resident_over_image_sizes, engine, "resnet18")
    yield Finding(
        f"Memory over {len(memory.IMAGE_SIZES):,} shapes, resnet18",
        f"{size(late)}; {size(early)} after {memory.SETTLING_SHAPES}",
        f"flat within {MAX_MEMORY_GROWTH:.0%}",
        late <= early * (1 + MAX_MEMORY_GROWTH),
    )


def idle_cpu(settings: Settings) -> Iterator[Finding]:
    import planish

    model = MODELS["mobilenetv2"]
    context = planish.build(model.path()).context(threads=max(2, *settings.threads))
    inputs = model.inputs()
    timing.wait_until_idle()
    context.run(inputs)
    time.sleep(IDLE_AFTER_SECONDS)
    used = timing.cpu_seconds_while_sleeping(IDLE_WATCH_SECONDS)
    yield Finding(
        f"Idle context, from {duration(IDLE_AFTER_SECONDS)} after a call",
        f"{duration(used)} of CPU in {duration(IDLE_WATCH_SECONDS)}",
        f"under {duration(MAX_IDLE_CPU_SECONDS)}",
        used < MAX_IDLE_CPU_SECONDS,
    )


def int8_speedup(settings: Settings) -> Iterator[Finding]:
    fp32, int8 = (
        repeated_call(MODELS[name].path(), MODELS[name].inputs()) for name in ("resnet50", "resnet50-int8")
    )
    for threads in settings.threads:
        samplers = {
            workload.path: partial(
                timing.seconds_per_call, workload, runtimes.load_planish(workload, threads)
            )
            for workload in (fp32, int8)
        }
        times = timing.alternate(samplers, settings.seconds)
        speedup = times[fp32.path] / times[int8.path]
        yield Finding(
            f"ResNet-50 in int8 beside Planish's own fp32, threads: {threads}",
            f"{speedup:.2f}x; {duration(times[int8.path])} against {duration(times[fp32.path])}",
            f"at least {MIN_INT8_SPEEDUP}x",
            speedup >= MIN_INT8_SPEEDUP,
        )


TARGETS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "build": build_time,
    "load": load_time,
    "new-shape": new_shape,
    "memory": peak_memory,
    "many-shapes": many_shapes,
    "idle": idle_cpu,
    "agents": agent_cost,
    "provider": provider_overhead,
    "nnef": nnef_cost,
    "int8-speedup": int8_speedup,
    "budget": within_budgets,
    "nncf": beside_nncf,
    "clients": client_speed,
    "callers": many_callers,
    "serving": served_rate,
    "pictures": picture_speed,
    "operators": operator_sweep,
    "generation-135m": partial(generation, "smollm2-135m"),
    "generation-360m": partial(generation, "smollm2-360m"),
}
