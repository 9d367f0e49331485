"""Plain ONNX models in stock ONNX Runtime, with Planish's provider first."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import planish
from bench.zoo import policies as zoo
from support import provider
from support.compare import assert_close, run_onnxruntime
from support.models import from_text, normal
from support.provider import CPU, OURS

LAYER = from_text(
    "g (float[n,32] x) => (float[n,16] y) { h = MatMul(x, w)  y = Tanh(h) }", {"w": normal(32, 16)}
)
MATRIX = {"x": normal(3, 3) + 3 * np.eye(3, dtype=np.float32)}


def assert_runs_on(providers, model, *cases):
    outputs, used = provider.run_profiled(model, cases)
    assert used == providers
    assert_close(outputs, [run_onnxruntime(model, inputs) for inputs in cases])


@provider.each_form
@pytest.mark.parametrize("model", zoo.MODELS, ids=lambda model: model.name)
def test_a_policy_runs_as_one_node_of_ours(policies, model, form, tmp_path):
    cases = [model.inputs(**sizes) for sizes in model.cases]
    outputs, providers = provider.run_profiled(provider.in_form(form, model.path(), tmp_path), cases)
    assert providers == [OURS]
    assert_close(outputs, [run_onnxruntime(model.path(), inputs) for inputs in cases])


def test_shapes_change_from_run_to_run():
    assert_runs_on([OURS], LAYER, *({"x": normal(rows, 32)} for rows in (1, 40, 0, 7, 1)))


def test_an_outputs_shape_may_depend_on_data():
    model = from_text(
        "g (float[n] x) => (int64[1,m] y, float s) { y = NonZero(x)  s = ReduceSum<keepdims = 0>(x) }"
    )
    assert_runs_on([OURS], model, {"x": np.float32([0, 1, 2])}, {"x": np.float32([0, 0])})


def test_runs_at_once_do_not_disturb_each_other():
    session = provider.session(LAYER)
    cases = [{"x": normal(1 + 97 * (i % 7), 32, seed=i)} for i in range(200)]
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda inputs: session.run(None, inputs)[0], cases))
    engine = planish.build(LAYER)
    assert_close(outputs, [engine.run(inputs)["y"] for inputs in cases], 0)


def test_a_model_with_an_operator_that_planish_lacks_is_split():
    model = provider.split_model()
    assert [problem.op for problem in planish.check(model)] == ["com.microsoft::SampleOp"]
    assert_runs_on([CPU, OURS, OURS], model, MATRIX)


def test_branches_that_cross_between_providers_make_no_cycle():
    model = from_text(
        """g (float[3,3] x) => (float[3,3] y, float[3,3] a) {
            a = Abs(x)  b = Neg(x)
            ia = com.microsoft.SampleOp(a)  ib = com.microsoft.SampleOp(b)
            c = Add(ia, b)  d = Add(ib, a)
            ic = com.microsoft.SampleOp(c)
            y = Sum(ic, d, a)
        }"""
    )
    assert_runs_on([CPU] * 3 + [OURS] * 3, model, MATRIX)


def test_every_kind_of_attribute_and_constant_is_carried_over():
    model = from_text(
        """g (int64[n] ids, float[1,1,4,4] x)
            => (int64[n] codes, float[n] scaled, int32[n] filled, float[1,1,4,4] y) {
            words = Gather(vocabulary, ids)
            codes = ai.onnx.ml.LabelEncoder<keys_strings = ["b", "", "é"], values_int64s = [5, -6, 7]>(words)
            scaled = ai.onnx.ml.Scaler<offset = [0.5], scale = [3.0]>(ids)
            shape = Shape(ids)
            filled = ConstantOfShape<value = int32[1] {9}>(shape)
            pooled = MaxPool<kernel_shape = [3, 3], auto_pad = "SAME_UPPER">(x)
            leaky = LeakyRelu<alpha = 0.25>(pooled)
            y = Clip(leaky, , top)
        }""",
        {"vocabulary": np.array(["é", "a", "b", ""], object), "top": np.float32(1)},
    )
    assert_runs_on([OURS], model, {"ids": np.int64([0, 1, 2, 3]), "x": normal(1, 1, 4, 4) - 1})


def test_control_flow_is_taken_whole_with_what_it_captures():
    model = from_text(
        """g (float[2,300] x, int64 trips) => (float[2,300] y) {
            step = Tanh(x)
            y = Loop(trips, , x) <body = b (int64 i, bool go, float[2,300] sum)
                => (bool on, float[2,300] next) {
                on = Identity(go)
                first = Constant<value = int64 {0}>()
                is_first = Equal(i, first)
                next = If(is_first) <then_branch = t () => (float[2,300] r) { r = Mul(sum, w) },
                                     else_branch = e () => (float[2,300] s) { s = Add(sum, step) }>
            }>
        }""",
        {"w": normal(300)},
    )
    assert_runs_on([OURS], model, *({"x": normal(2, 300), "trips": np.array(trips)} for trips in (0, 3)))


def test_a_body_with_an_operator_that_planish_lacks_stays_with_its_node():
    model = from_text(
        """g (float[3,3] x, bool c) => (float[3,3] y) {
            a = Neg(x)
            y = If(c) <then_branch = t () => (float[3,3] r) { r = com.microsoft.SampleOp(a) },
                       else_branch = e () => (float[3,3] s) { s = Abs(a) }>
        }"""
    )
    assert_runs_on([CPU] * 3 + [OURS], model, *(MATRIX | {"c": np.array(c)} for c in (True, False)))


def test_sequences_and_strings_stay_on_one_side():
    model = from_text(
        """g (string[n] text) => (seq(float) parts, float[m] whole) {
            x = Cast<to = 1>(text)
            negated = Neg(x)
            parts = SplitToSequence(negated)
            inner = SequenceConstruct(x, negated)
            whole = ConcatFromSequence<axis = 0>(inner)
        }"""
    )
    assert_runs_on([CPU, CPU, OURS, OURS], model, {"text": np.array(["1.5", "-2"], object)})


def test_four_bit_weights_keep_their_packing():
    model = from_text(
        "g (float[5] x) => (float[5] y) { d = DequantizeLinear(w, s)  y = Mul(x, d) }", opset=21
    )
    model.graph.initializer.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [5], [-8, 7, 0, 3, -1])
    )
    model.graph.initializer.append(onnx.helper.make_tensor("s", onnx.TensorProto.FLOAT, [], [0.5]))
    assert_runs_on([OURS], model, {"x": normal(5)})


@pytest.mark.parametrize("size", [3, 3000])
def test_an_initializer_that_is_an_input_is_a_constant_until_it_is_overridden(size):
    x, default = normal(size), normal(size, seed=1)
    model = from_text("g (float[n] x, float[m] w) => (float[n] y) { y = Add(x, w) }", {"w": default})
    session = provider.session(model, provider.options(cache="engines"))

    def check(expected, engines_built, **inputs):
        assert_close(session.run(None, {"x": x} | inputs), [x + expected], 0)
        assert len(os.listdir("engines")) == engines_built

    own = default.copy()
    check(default, 1)
    check(default, 1, w=own)
    own[-1] += 1
    check(own, 2, w=own)
    check(default[:1], 2, w=default[:1])
    check(default, 2)


def test_weights_may_lie_in_a_data_file():
    onnx.save(onnx.load_from_string(LAYER.SerializeToString()), "m.onnx", save_as_external_data=True)
    assert_runs_on([OURS], "m.onnx", {"x": normal(2, 32)})


def test_a_failed_run_names_its_cause_and_leaves_the_session_usable():
    session = provider.session(from_text("g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    with pytest.raises(Exception, match=r"Gather.*\b9\b"):
        session.run(None, {"x": np.float32([4, 5]), "i": np.int64([9])})
    assert session.run(None, {"x": np.float32([4, 5]), "i": np.int64([1])})[0] == 5


def test_options_reach_the_build():
    provider.session(LAYER, provider.options(cache="engines", threads=2))
    assert len(os.listdir("engines")) == 1
    with pytest.raises(Exception, match="workspace"):
        provider.session(LAYER, provider.options(workspace=64)).run(None, {"x": normal(5000, 32)})


@pytest.mark.parametrize(("name", "value"), [("threads", "-1"), ("threds", "2"), ("precision", "fp3")])
def test_a_bad_option_is_an_error_and_no_silent_fallback(name, value):
    with pytest.raises(Exception, match=name):
        provider.session(LAYER, provider.options(**{name: value}))


def test_only_the_two_entry_points_are_exported():
    table = subprocess.check_output(
        ["nm", "-D", "--defined-only", "-j", planish.ort.library_path()], text=True
    )
    assert table.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_the_library_can_be_unregistered_while_its_threads_wait():
    onnx.save(LAYER, "m.onnx")
    script = f"""
import numpy, onnxruntime, planish
for _ in range(3):
    onnxruntime.register_execution_provider_library({OURS!r}, planish.ort.library_path())
    session = onnxruntime.InferenceSession("m.onnx", providers=[({OURS!r}, {{"threads": "2"}})])
    assert session.get_providers()[0] == {OURS!r}
    session.run(None, {{"x": numpy.ones((20000, 32), "float32")}})
    del session
    onnxruntime.unregister_execution_provider_library({OURS!r})
"""
    environment = os.environ | {"PYTHONPATH": os.path.dirname(planish.__path__[0])}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)


def test_a_node_with_a_seed_keeps_the_series_of_onnxruntime():
    model = from_text("g (float[4] x) => (float[4] y) { r = RandomNormalLike<seed=1.0>(x)  y = Add(x, r) }")
    assert_runs_on([CPU, OURS], model, {"x": normal(4)})
