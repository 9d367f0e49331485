"""The search for the fastest engine within an error budget. Its choices depend on timing, so these tests hold
what is promised of any choice."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import planish
from support import from_text, normal, run_onnxruntime
from support.command import command, command_json, saved

WIDTH = 256
WEIGHTS = {name: normal(WIDTH, WIDTH, seed=seed) / 16 for seed, name in enumerate("abc")}
HEAD = "/head/<script>"


def dense():
    body = "p = MatMul(x, a)  q = Relu(p)  r = MatMul(q, b)  s = Relu(r)  y = MatMul(s, c)"
    model = from_text(f"g (float[n,{WIDTH}] x) => (float[n,{WIDTH}] y) {{ {body} }}", WEIGHTS)
    model.graph.node[-1].name = HEAD
    return model


def rows(count, first=0):
    return [{"x": normal(96, WIDTH, seed=seed)} for seed in range(first, first + count)]


def convolutional():
    body = "p = Conv(x, a)  q = Relu(p)  r = Conv<strides = [2, 2]>(q, b)  s = Relu(r)  y = Conv(s, c)"
    shapes = {"a": (128, 64, 1, 1), "b": (128, 128, 3, 3), "c": (256, 128, 1, 1)}
    weights = {name: normal(*shape) / 16 for name, shape in shapes.items()}
    return from_text(f"g (float[1,64,h,w] x) => (float[1,256,?,?] y) {{ {body} }}", weights)


def maps(count, first=0):
    return [{"x": normal(1, 64, 24, 24, seed=seed)} for seed in range(first, first + count)]


def mean_error(run, model, samples):
    fp32 = planish.build(model)
    pairs = [(run(sample)["y"], fp32.run(sample)["y"]) for sample in samples]
    return np.mean([np.linalg.norm(ours - exact) / np.linalg.norm(exact) for ours, exact in pairs])


@pytest.mark.parametrize("max_error", [0.001, 0.012, 0.05])
@pytest.mark.parametrize(("make", "data"), [(dense, rows), (convolutional, maps)])
def test_the_error_is_within_the_budget(make, data, max_error):
    engine = planish.build(make(), samples=data(8), max_error=max_error)
    report = engine.precision_report
    assert report.error == pytest.approx(mean_error(engine.run, make(), data(8)[1::2]), rel=0.01, abs=1e-6)
    assert report.error <= report.worst.error
    assert report.error <= max_error
    assert mean_error(engine.run, make(), data(4, first=100)) <= 1.25 * max_error
    assert report.seconds <= report.fp32_seconds
    assert (report.calibration_samples, report.judged_samples, len(report.layers)) == (4, 4, 3)


def test_with_no_budget_to_spend_it_gives_fp32():
    engine = planish.build(dense(), samples=rows(4), max_error=0)
    assert {layer.format for layer in engine.precision_report.layers} == {"fp32"}
    assert mean_error(engine.run, dense(), rows(1)) == 0
    assert planish.build(dense()).precision_report is None


@pytest.mark.parametrize(("make", "data"), [(dense, rows), (convolutional, maps)])
def test_a_stored_engine_is_rebuilt_without_its_samples(make, data, tmp_path):
    engine = planish.build(make(), samples=data(6), max_error=0.03, targets="portable")
    engine.save(tmp_path / "engine")
    rebuilt = planish.load(tmp_path / "engine", use_compiled=False)
    assert rebuilt.precision_report == engine.precision_report
    assert mean_error(rebuilt.run, make(), data(4, first=100)) == pytest.approx(
        engine.precision_report.error, rel=0.2
    )

    np.save(tmp_path / "x.npy", data(1)[0]["x"])
    arguments = ("-m", "planish", "run", "engine", "-i", "x.npy", "-o", ".")
    elsewhere = os.environ | {"PLANISH_ISA": "portable"}
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=elsewhere, check=True, capture_output=True)
    assert mean_error(lambda _: {"y": np.load(tmp_path / "y.npy")}, make(), data(1)) <= 1.25 * 0.03


def test_a_metric_decides():
    def agreement(actual, expected):
        return actual["y"].argmax(axis=1) == expected["y"].argmax(axis=1)

    def identity(actual, expected):
        return np.array_equal(actual["y"], expected["y"])

    engine = planish.build(dense(), samples=rows(6), max_error=0.01, metric=agreement)
    fp32 = planish.build(dense())
    agreed = np.mean([agreement(engine.run(sample), fp32.run(sample)) for sample in rows(6)[1::2]])
    assert engine.precision_report.error == pytest.approx(1 - agreed)
    assert agreed >= 0.99
    exact = planish.build(dense(), samples=rows(4), max_error=0.5, metric=identity)
    assert mean_error(exact.run, dense(), rows(1)) == 0


def test_patterns_keep_layers_in_fp32():
    engine = planish.build(dense(), samples=rows(4), max_error=0.5, keep_fp32="/head/*")
    assert [layer.name for layer in engine.precision_report.layers] == ["p", "r"]


def test_it_enters_subgraphs():
    model = from_text(
        f"""g (float[n,{WIDTH}] x, bool is_first) => (y) {{
            y = If(is_first) <then_branch = one () => (p) {{ p = MatMul(x, a) }},
                              else_branch = other () => (r) {{ q = MatMul(x, b)  r = MatMul(q, c) }}>
        }}""",
        WEIGHTS,
    )
    samples = [sample | {"is_first": np.array(i % 4 < 2)} for i, sample in enumerate(rows(8))]
    engine = planish.build(model, samples=samples, max_error=0.05)
    assert {layer.name for layer in engine.precision_report.layers} == {"p", "q", "r"}
    assert mean_error(engine.run, model, samples) <= 0.05


@pytest.mark.parametrize("stage", ["calibrate", "time", "search"])
def test_it_shows_progress_and_can_be_stopped(stage):
    seen = []

    def progress(name, fraction):
        seen.append(fraction)
        if name == stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        planish.build(dense(), samples=rows(4), max_error=0.05, progress=progress)
    assert seen == sorted(seen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": rows(1), "max_error": 0.01}, "at least two samples"),
        ({"samples": rows(2)}, "both samples and max_error"),
        ({"samples": rows(2), "max_error": 5}, "a fraction"),
        ({"samples": rows(2), "max_error": 0.01, "precision": "bf16"}, "the search chooses"),
        ({"samples": [*rows(1), {"x": normal(2, 3)}], "max_error": 0.01}, "sample 1"),
        ({"precision": "int8"}, "max_error"),
        ({"layers": {"p": "int3"}}, "int3"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(planish.Error, match=message):
        planish.build(dense(), **options)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("int16", 1e-6, 1e-3),
        ("fp16", 1e-5, 1e-3),
        ("int8-weights", 1e-3, 0.01),
        ("int8", 1e-3, 0.02),
        ("int4-weights", 0.02, 0.15),
    ],
)
def test_each_format_has_its_own_error(name, least, most):
    assert least < mean_error(planish.build(dense(), layers={"r": name}).run, dense(), rows(1)) < most


@pytest.mark.parametrize("name", ["int16", "int8"])
@pytest.mark.parametrize(
    "attributes", ["pads = [1, 2, 0, 1]", "strides = [2, 3], dilations = [2, 1]", "group = 2"]
)
def test_rounded_convolutions(name, attributes):
    weights = {"w": normal(96, 32 if "group" in attributes else 64, 2, 3), "b": normal(96)}
    model = from_text(f"g (float[1,64,h,w] x) => (y) {{ y = Conv<{attributes}>(x, w, b) }}", weights)
    engine = planish.build(model, layers={"y": name})
    assert 1e-6 < mean_error(engine.run, model, maps(1)) < (0.02 if name == "int8" else 1e-3)
    one, two = (engine.context(threads=threads).run(maps(1)[0])["y"] for threads in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(("name", "step"), [("int16", 0.002), ("int8", 0.05)])
def test_a_rounded_row_keeps_to_itself(name, step):
    model = from_text(f"g (float[n,{WIDTH}] x) => (y) {{ y = MatMul(x, a) }}", WEIGHTS)
    engine, (sample,) = planish.build(model, layers={"y": name}), rows(1)
    before = engine.run(sample)["y"]
    sample["x"][0, 3], sample["x"][1, 5], sample["x"][2] = np.nan, np.inf, 0
    sample["x"][3] *= 2.0**60
    after = engine.run(sample)["y"]
    assert not np.isfinite(after[:2]).any()
    assert not after[2].any()
    np.testing.assert_allclose(after[3] / 2.0**60, sample["x"][3] @ WEIGHTS["a"] / 2.0**60, atol=step)
    np.testing.assert_array_equal(after[4:], before[4:])


def attention(mask=""):
    masking = "Add(s, mask)" if mask else "Identity(s)"
    body = f"t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  m = {masking}"
    inputs = "float[h,m,d] q, float[h,n,d] k, float[h,n,e] v" + mask
    return from_text(f"g ({inputs}) => (y) {{ {body}  w = Softmax(m)  y = MatMul(w, v) }}")


def heads(queries, keys, depth, width, seed=0):
    shapes = {"q": (queries, depth), "k": (keys, depth), "v": (keys, width)}
    return {name: normal(2, *shape, seed=seed + ord(name)) / depth**0.25 for name, shape in shapes.items()}


@pytest.mark.parametrize(("name", "most"), [("int16", 1e-3), ("bf16", 0.01), ("int8", 0.02)])
def test_attention_in_each_format(name, most, monkeypatch):
    monkeypatch.setenv("PLANISH_EMULATE_BF16", "1")
    engine = planish.build(attention(), layers={"y": name})
    for sizes in [(5, 2, 3, 1), (50, 33, 20, 37), (97, 197, 64, 64), (9, 1101, 65, 16)]:
        sample = heads(*sizes)
        assert 1e-6 < mean_error(engine.run, attention(), [sample]) < most
        one, two = (engine.context(threads=threads).run(sample)["y"] for threads in (1, 2))
        np.testing.assert_array_equal(one, two)
    for operand in "qkv":
        sample = heads(20, 30, 16, 16)
        sample[operand][0, 3, 5] = np.nan
        exact = planish.build(attention()).run(sample)["y"]
        np.testing.assert_array_equal(np.isnan(engine.run(sample)["y"]), np.isnan(exact))

    masked = planish.build(attention(", float[n] mask"), layers={"y": name})
    sample = heads(20, 30, 16, 16) | {"mask": np.float32([-np.inf] + [0] * 29)}
    before = masked.run(sample)["y"]
    sample["k"][:, 0] = sample["v"][:, 0] = 1e6
    np.testing.assert_array_equal(masked.run(sample)["y"], before)


def test_attention_takes_part_in_the_search():
    samples = [heads(200, 400, 64, 64, seed) for seed in range(4)]
    report = planish.build(attention(), samples=samples, max_error=0.02).precision_report
    assert [layer.name for layer in report.layers] == ["y"]
    assert report.error <= 0.02


def test_int8_rows_compensate_for_the_rounding_of_taps():
    """Beside the one large weight, each of the others is nearest to 0."""
    w = np.full((64, 64, 3, 3), 0.003, np.float32)
    w[:, 0, 0, 0] = 1
    model = from_text("g (float[1,64,h,w] x) => (y) { y = Conv<strides = [2, 2]>(x, w) }", {"w": w})
    smooth = [
        {"x": np.kron(normal(1, 64, 3, 3, seed=seed), np.ones((16, 16), np.float32))} for seed in range(8)
    ]
    report = planish.build(model, samples=smooth, max_error=0.9).precision_report
    assert max(trial.error for trial in report.trials) < 0.1


@pytest.mark.parametrize("max_error", [0.0001, 0.02, 0.1])
def test_the_choice_as_qdq(max_error, tmp_path):
    planish.quantize(convolutional(), maps(8), tmp_path / "qdq.onnx", max_error=max_error)
    written = onnx.load(tmp_path / "qdq.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert mean_error(planish.build(written).run, convolutional(), maps(4, first=100)) <= 1.25 * max_error
    assert run_onnxruntime(written, maps(1)[0])["y"].shape == (1, 256, 11, 11)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").mkdir()
    for index, sample in enumerate(rows(4)):
        np.save(f"samples/{index}.npy", sample["x"])
    arguments = ("build", saved(dense()), "--samples", "samples", "-o", "engine", "--force")
    report = command_json(*arguments, "--max-error", "2%", "--html", "report.html")["precision_report"]
    assert report == json.loads(planish.load("engine").precision_report.to_json())
    assert report["max_error"] == 0.02
    assert report["layers"][-1]["name"] == HEAD
    page = Path("report.html").read_text()
    assert "<svg" in page
    assert "<script" not in page
    assert "go together" in command(*arguments, status=2).stderr
