"""Lists of backends, at build, load and run time."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import planish
from support.command import command, command_json, saved
from support.compare import assert_close
from support.models import from_text, normal

ORT = "onnxruntime:cpu"
NEGATE = from_text("g (float[n] x) => (y) { y = Neg(x) }")
X = {"x": normal(3)}
Y = {"y": -normal(3)}
# ONNX Runtime's SampleOp, which Planish lacks, gives its input back.
INVERSE = from_text("g (float[1,1] x) => (float[1,1] y) { z = com.microsoft.SampleOp(x)  y = Reciprocal(z) }")
# Its working memory grows with the square of n, and its output does not.
OUTER = from_text("""g (float[n,1] x) => (y) {
    row = Transpose(x)
    square = MatMul(x, row)
    y = ReduceMax<keepdims=0>(square)
}""")
SMALL = 1 << 16


def events(engine):
    return [(event.backend, event.code) for event in engine.fallback_events]


def column(rows):
    return {"x": np.full((rows, 1), 3, np.float32)}


@pytest.fixture
def no_library(monkeypatch, tmp_path):
    monkeypatch.setenv("ORT_DYLIB_PATH", str(tmp_path / "absent.so"))


@pytest.mark.parametrize("machine", ["no_library", "ort_library"])
def test_without_tensorrt_the_event_says_what_to_install(machine, request, caplog):
    request.getfixturevalue(machine)
    with pytest.raises(planish.Error, match="Install") as caught:
        planish.build(NEGATE, backend="tensorrt")
    assert caught.value.code == "backend_unavailable"

    engine = planish.build(NEGATE, backend=["tensorrt", "cpu"], disable="winograd")
    for each in (engine, planish.load(engine.serialize(), rebuild=False)):
        assert (each.backend, events(each)) == ("cpu", [("tensorrt", "backend_unavailable")])
        assert each.fallback_events[0].cause == str(caught.value)
        assert_close(each.run(X), Y)
    assert caplog.text.count(f"using cpu in place of tensorrt: {caught.value}") == 2


def test_the_command_tells_of_a_fallback(no_library, tmp_path):
    model = saved(NEGATE, tmp_path / "model.onnx")
    done = command("build", model, "--backend", "tensorrt,cpu", "-o", tmp_path / "engine")
    assert "using cpu in place of tensorrt" in done.stderr
    for arguments in (
        ["run", tmp_path / "engine"],
        ["build", model, "--backend", "tensorrt,cpu", "-o", tmp_path / "b"],
    ):
        (event,) = command_json(*arguments)["fallback_events"]
        assert (event["backend"], event["code"]) == ("tensorrt", "backend_unavailable")
    assert "Install" in command("check", model, "--backend", "tensorrt", status=1).stdout


def test_when_all_fail_each_cause_is_listed(no_library):
    backends = ["tensorrt", "abacus", "cpu"]
    with pytest.raises(planish.Error, match=r'(?s)"tensorrt".*Install.*"abacus".*SampleOp.*"cpu"') as caught:
        planish.build(INVERSE, backend=backends)
    codes = [problem.code for problem in caught.value.diagnostics]
    assert codes == ["backend_unavailable", "backend_unavailable", "unsupported_operator"]
    assert planish.check(INVERSE, backend=backends) == caught.value.diagnostics


def test_a_bad_option_causes_no_fallback(no_library):
    with pytest.raises(planish.Error) as caught:
        planish.build(NEGATE, backend=["tensorrt", "cpu"], dims={"m": 1})
    assert [problem.code for problem in caught.value.diagnostics] == ["invalid_option"]


def test_a_backend_that_lacks_an_operator_or_the_precision_is_passed_over(mock_tensorrt):
    engine = planish.build(INVERSE, backend=["cpu", ORT])
    for each in (engine, planish.load(engine.serialize())):
        assert (each.backend, events(each)) == (ORT, [("cpu", "unsupported_operator")])
        assert each.run({"x": [[4]]})["y"] == 0.25
    engine = planish.build(NEGATE, backend=[ORT, "tensorrt"], precision="fp16")
    assert (engine.backend, events(engine)) == ("tensorrt", [(ORT, "invalid_option")])


def test_each_machine_that_loads_an_engine_chooses_again(mock_tensorrt, monkeypatch):
    content = planish.build(NEGATE, backend=["tensorrt", "cpu"]).serialize()
    monkeypatch.setenv("MOCK_FAULT", "start")
    engine = planish.load(content)
    assert (engine.backend, engine.rebuilt) == ("cpu", True)
    assert "libnvinfer" in engine.fallback_events[0].cause
    assert_close(engine.run(X), Y)
    monkeypatch.delenv("MOCK_FAULT")
    assert planish.load(engine.serialize()).backend == "tensorrt"


def test_a_file_that_is_not_trusted_cannot_choose_onnx_runtime(ort_library, caplog):
    with pytest.raises(planish.Error, match="not trusted"):
        planish.load(planish.build(NEGATE, backend=ORT).serialize(), use_compiled=False)
    content = planish.build(OUTER, backend=[ORT, "cpu", ORT], workspace=SMALL).serialize()
    engine = planish.load(content, use_compiled=False)
    assert "not trusted" in caplog.text
    with pytest.raises(planish.Error) as caught:
        engine.run(column(500))
    assert (engine.backend, caught.value.code) == ("cpu", "workspace_exceeded")


def test_a_failed_run_is_retried_and_the_engine_does_not_move_back(ort_library, caplog):
    with pytest.raises(planish.Error) as caught:
        planish.build(OUTER, workspace=SMALL).run(column(500))
    assert caught.value.code == "workspace_exceeded"

    built = planish.build(OUTER, backend=["cpu", "abacus", ORT], workspace=SMALL)
    for engine in (planish.load(built.serialize()), built):
        context = engine.context()
        assert context.run(column(2))["y"] == 9
        assert (engine.backend, events(engine)) == ("cpu", [])
        assert engine.run(column(500))["y"] == 9
        assert context.run(column(2))["y"] == 9
        assert (engine.backend, engine.target) == (ORT, "CPUExecutionProvider")
        assert events(engine) == [("cpu", "workspace_exceeded"), ("abacus", "backend_unavailable")]
    assert caplog.text.count(f"using {ORT} in place of cpu") == 2


def test_a_context_that_cannot_be_prepared_falls_back(ort_library):
    profile = {"x": [(1, 1), (1, 1), (500, 1)]}
    engine = planish.build(OUTER, backend=["cpu", ORT], workspace=SMALL, shapes=profile)
    assert engine.context().run(column(1))["y"] == 9
    assert events(engine) == [("cpu", "workspace_exceeded")]


def test_state_and_buffers_outlast_a_fallback(mock_tensorrt, monkeypatch):
    model = from_text("""g (float[1] x, float[1] sum, float[n] log, seq(float[1]) more) => (y, next, longer) {
        next = Add(x, sum)
        longer = Concat<axis=0>(log, next)
        extra = ConcatFromSequence<axis=0>(more)
        y = Mul(next, extra)
    }""")
    engine = planish.build(model, backend=["tensorrt", "cpu"])
    context = engine.context(state={"sum": "next", "log": "longer"})
    buffer = np.zeros(1, np.float32)
    for step in (1, 2, 3, 4):
        monkeypatch.setenv("MOCK_FAULT", "run" if step == 3 else "")
        context.run({"x": [1], "more": [np.float32([10])]}, out={"y": buffer})
        assert (buffer[0], engine.backend) == (10 * step, "tensorrt" if step < 3 else "cpu")
    assert context.get_state()["log"].tolist() == [1, 2, 3, 4]
    assert events(engine) == [("tensorrt", "run_failed")]
    assert "the device was lost" in engine.fallback_events[0].cause


def test_threads_that_fail_together_move_it_once(mock_tensorrt, monkeypatch):
    engine = planish.build(NEGATE, backend=["tensorrt", ORT, "cpu"])
    monkeypatch.setenv("MOCK_FAULT", "run")
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(lambda _: engine.context().run(X), range(16))), [Y] * 16)
    assert (engine.backend, events(engine)) == ("cpu", [("tensorrt", "run_failed"), (ORT, "run_failed")])


def test_a_run_that_fails_everywhere_lists_each_cause_and_moves_nothing(mock_tensorrt, monkeypatch):
    engine = planish.build(INVERSE, backend=["tensorrt", ORT, "cpu"])
    monkeypatch.setenv("MOCK_FAULT", "run")
    with pytest.raises(planish.Error, match=f'(?s)"tensorrt".*lost.*"{ORT}".*lost.*SampleOp.*"cpu"'):
        engine.run({"x": [[4]]})
    monkeypatch.delenv("MOCK_FAULT")
    assert engine.run({"x": [[4]]})["y"] == 0.25
    assert (engine.backend, events(engine)) == ("tensorrt", [])


@pytest.mark.parametrize("backends", [["cpu", ORT], [ORT, "cpu"]])
def test_bad_inputs_and_timeouts_cause_no_fallback(ort_library, backends):
    model = from_text("g (float[n] a, float[m] b, int64[1] i) => (y) { s = Add(a, b)\n y = Gather(s, i) }")
    engine = planish.build(model, backend=backends)
    good = {"a": normal(2), "b": normal(2), "i": [1]}
    for change in ({"a": normal(2, 2)}, {"b": normal(3)}, {"i": [9]}):
        with pytest.raises(planish.Error) as caught:
            engine.run(good | change)
        assert caught.value.code == "invalid_input"
    with pytest.raises(TimeoutError):
        engine.run(good, timeout=0)
    assert engine.run(good)["y"] == 2 * normal(2)[1]
    assert (engine.backend, events(engine)) == (backends[0], [])
