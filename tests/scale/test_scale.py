"""Checks too long for `make test`: `make test-scale`."""

import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import planish
from support import from_nodes, from_text, node, normal
from support.command import COMMAND, capped, command_json, endless, saved

THREADS = 8


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_eight_threads_make_a_million_runs_in_flat_memory():
    text = "g (float[n,8] x) => (y) { h = MatMul(x, w)  a = Relu(h)  y = Softmax(a) }"
    engine = planish.build(from_text(text, {"w": normal(8, 8)}))
    # More shapes than a context keeps bound.
    inputs = [{"x": normal(rows, 8)} for rows in range(1, 41)]
    expected = [engine.run(each)["y"].tobytes() for each in inputs]

    def count_wrong(thread, runs):
        runner = engine if thread % 2 else engine.context()
        cases = ((thread + turn // 25) % len(inputs) for turn in range(runs))
        return sum(runner.run(inputs[i])["y"].tobytes() != expected[i] for i in cases)

    with ThreadPoolExecutor(THREADS) as threads:
        assert sum(threads.map(count_wrong, range(THREADS), [10_000] * THREADS)) == 0
        warm = resident_bytes()
        assert sum(threads.map(count_wrong, range(THREADS), [1_000_000 // THREADS] * THREADS)) == 0
        growth = resident_bytes() - warm
    print(f"grew by {growth} bytes")
    assert growth < 4 << 20


def chain(count):
    return [node("Sin" if i % 2 else "Cos", f"v{i}", f"v{i + 1}") for i in range(count)]


def layers(count):
    nodes = []
    for i in range(0, count, 4):
        nodes += [node("MatMul", f"v{i} w", f"a{i}"), node("Relu", f"a{i}", f"b{i}")]
        nodes += [node("Add", f"b{i} v{i}", f"c{i}"), node("Softmax", f"c{i}", f"v{i + 4}")]
    return nodes


def fan(count):
    """Every value is alive at once."""
    nodes = [node("LeakyRelu", "v0", f"a{i}", alpha=i / count) for i in range(count)]
    return [*nodes, node("Concat", [f"a{i}" for i in range(count)], f"v{count}", axis=1)]


def cost(*arguments):
    """Seconds of processor time, and the peak of memory in kilobytes."""
    # The peak that the system reports for a child starts from its parent's, so a small parent goes between.
    measure = ["/usr/bin/time", "--format", "%U %S %M", COMMAND, *arguments]
    done = subprocess.run(
        measure, capture_output=True, text=True, **capped(STACK=256 << 10, AS=4 << 30, CPU=60)
    )
    assert done.returncode == 0, done.stderr
    user, system, peak = map(float, done.stderr.split()[-3:])
    return np.array([user + system, peak])


@pytest.mark.parametrize("make", [chain, layers, fan])
def test_cost_is_about_linear_in_nodes(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    costs = []
    for count in (10_000, 100_000):
        saved(from_nodes(make(count), {"v0": (np.float32, ["n", 4])}, f"v{count}", {"w": normal(4, 4)}))
        costs.append(
            [cost("build", "model.onnx", "-o", "engine", "--force"), cost("run", "engine", "--dim", "n=2")]
        )
        print(count, "build and run, seconds and kB:", *costs[-1])
    # Quadratic would be 100. Seconds are counted in hundredths.
    assert (np.array(costs[1]) < 30 * (np.array(costs[0]) + 0.01)).all()


def test_an_endless_stream_of_onnx_is_refused_at_2_gib(tmp_path):
    model = from_nodes([node("Neg", "x")], {"x": (np.float32, [1])})
    with endless(saved(model, tmp_path / "model.onnx")) as writer:
        error = command_json("inspect", "-", stdin=writer.stdout, status=1, **capped(AS=3 << 30))["error"]
    assert error["code"] == "limit_exceeded"
    assert "2 GiB" in error["message"]
