"""planish.ort, call for call against onnxruntime."""

import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

import planish
from support import assert_close, from_text, normal
from support.command import saved

X = normal(2, 3)
DENSE = """g (float[batch,3] x, float[3] gain)
    => (float[batch,3] y, int64[batch,?] top, z) <float[3] gain = {1, 2, 3}> {
    y = Mul(x, gain)  top = ArgMax<axis = 1>(y)  z = Concat<axis = 0>(y, y)
}"""
CONTAINERS = """g (float[n,2] x, seq(float[2]) items, string[k] words, optional(float[2]) maybe, double[] s,
    bool[1] b)
    => (seq(map(int64, float[])) maps, seq(float[2]) same, string[k] echo,
    bool[] has, double[] t, float16[1] h) {
    maps = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(x)
    same = Identity(items)  echo = Identity(words)  has = OptionalHasElement(maybe)  t = Neg(s)
    h = Cast<to = 10>(b)
}"""
ENDLESS = """g (float[1] x) => (float[1] y) {
    yes = Constant<value = bool {1}>()
    y = Loop(, yes, x) <body = b (int64 i, bool c, float[1] s)
    => (bool d, float[1] t) { d = Identity(c) t = Neg(s) }>
}"""


def session(ort, text=DENSE, options=None, **others):
    model = from_text(text) if isinstance(text, str) else text
    return ort.InferenceSession(model.SerializeToString(), options, **others)


def outcome(job, ort):
    try:
        return job(ort)
    except Exception as error:
        return error


def judged(job):
    """Both give the same values, or Planish raises an instance of what onnxruntime does."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*runs on onnxruntime")
        ours, theirs = outcome(job, planish.ort), outcome(job, onnxruntime)
    if isinstance(theirs, Exception):
        assert isinstance(ours, type(theirs)), (ours, theirs)
    elif isinstance(ours, Exception):
        raise ours
    else:
        assert_same(ours, theirs)
    return ours


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, np.ndarray):
        assert_close(ours, theirs)
        assert ours.flags.writeable
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def described(opened):
    lists = opened.get_inputs(), opened.get_outputs(), opened.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape, str(arg)) for arg in args] for args in lists]


@pytest.mark.parametrize("text", [DENSE, CONTAINERS], ids=["dense", "containers"])
def test_descriptions(text):
    judged(lambda ort: described(session(ort, text)))


def test_metadata():
    model = from_text(DENSE)
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "Of the model", "Of the graph"
    onnx.helper.set_model_props(model, {"names": "{0: 'é'}"})
    fields = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    judged(lambda ort: [getattr(session(ort, model).get_modelmeta(), name) for name in fields])


@pytest.mark.parametrize("names", [None, [], ["z", "y"], ["top", "top"], ["absent"]], ids=str)
@pytest.mark.parametrize(
    "feed",
    [
        {"x": X},
        {"x": X[::-1, ::-1]},
        {"x": X.tolist()},
        {"x": X, "gain": -X[0]},
        {"x": np.float64(X)},
        {"x": X[0]},
        {"x": X.T},
        {"x": X, "other": X},
        {},
    ],
)
def test_runs(names, feed):
    judged(lambda ort: session(ort).run(names, feed))


@pytest.mark.parametrize("maybe", [{}, {"maybe": None}, {"maybe": X[0, :2]}])
def test_containers_and_strings(maybe):
    feed = {"x": np.float32([[0.25, 0.75]]), "items": [X[0, :2], X[1, :2]], "words": np.array(["a", "é"])}
    judged(
        lambda ort: session(ort, CONTAINERS).run(
            None, feed | maybe | {"s": np.array(2.0), "b": np.array([True])}
        )
    )


@pytest.mark.parametrize("node", ["Gather(x, i)", "Reshape(x, i)", "Expand(x, i)"])
def test_a_node_that_fails(node):
    text = f"g (float[a,b] x, int64[2] i) => (y) {{ y = {node} }}"
    error = judged(lambda ort: session(ort, text).run(None, {"x": X, "i": np.array([5, 5])}))
    assert str(error).startswith("[ONNXRuntimeError] : ")


@pytest.mark.parametrize(
    "content", [None, b"", b"not a model at all", "cut", "unknown operator", "bad types"]
)
def test_models_that_cannot_be_loaded(tmp_path, content):
    made = {
        "cut": from_text(DENSE).SerializeToString()[:70],
        "unknown operator": from_text("g (float[1] x) => (y) { y = Frobnicate(x) }").SerializeToString(),
        "bad types": from_text("g (float[1] x, int64[1] i) => (y) { y = Add(x, i) }").SerializeToString(),
    }
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(made.get(content, content))
    assert isinstance(judged(lambda ort: ort.InferenceSession(tmp_path / "model.onnx")), Exception)


def test_sources(tmp_path):
    path = saved(from_text(DENSE), tmp_path / "model.onnx")
    for source in (path, str(path), 3):
        judged(lambda ort, source=source: ort.InferenceSession(source).run(None, {"x": X}))


def test_session_options():
    def job(ort):
        options = ort.SessionOptions()
        defaults = [
            getattr(options, name) for name in ("intra_op_num_threads", "enable_cpu_mem_arena", "logid")
        ]
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("unused", 5)
        entry = options.get_session_config_entry("session.intra_op.allow_spinning")
        return [defaults, entry, session(ort, DENSE, options).run(None, {"x": X})]

    judged(job)
    judged(lambda ort: ort.SessionOptions().get_session_config_entry("absent"))
    judged(lambda ort: setattr(ort.SessionOptions(), "intra_op_threads", 1))
    assert_close(
        session(planish.ort, DENSE, onnxruntime.SessionOptions()).run(["y"], {"x": X}),
        [X * np.float32([1, 2, 3])],
    )


@pytest.mark.parametrize("rows", [2, 3])
def test_a_dimension_override(rows):
    def job(ort):
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("batch", 2)
        opened = session(ort, DENSE, options)
        return [described(opened), opened.run(None, {"x": normal(rows, 3)})]

    judged(job)


def test_providers():
    for providers in (
        None,
        ["CPUExecutionProvider"],
        [("CPUExecutionProvider", {"arena_extend_strategy": "0"})],
    ):
        opened = session(planish.ort, providers=providers)
        assert opened.get_providers() == ["CPUExecutionProvider"]
        assert opened.get_provider_options() == {"CPUExecutionProvider": {}}
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider' is not in available"):
        opened.set_providers(["CoreMLExecutionProvider", "CPUExecutionProvider"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        opened.set_providers(["CUDAExecutionProvider"])
    assert opened.get_providers() == planish.ort.get_available_providers()
    for bad in ({"providers": [3]}, {"providers": ["CPUExecutionProvider"], "provider_options": []}):
        with pytest.raises(ValueError, match="providers"):
            session(planish.ort, **bad)


def test_ort_values():
    def job(ort):
        array = X.copy()
        value = ort.OrtValue.ortvalue_from_numpy(array)
        facts = [
            value.shape(),
            value.data_type(),
            value.element_type(),
            value.device_name(),
            value.is_tensor(),
        ]
        facts += [value.data_ptr() == array.ctypes.data, value.tensor_size_in_bytes(), value.has_value()]
        value.update_inplace(-X)
        opened, empty = session(ort), ort.OrtValue.ortvalue_from_shape_and_type([4, 1], np.int64)
        outputs = [output.numpy() for output in opened.run_with_ort_values(None, {"x": value})]
        return [facts, array, outputs, opened.run(["y"], {"x": value}), empty.shape(), empty.data_type()]

    judged(job)
    judged(lambda ort: ort.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(X[0]))


@pytest.mark.parametrize("rows", [2, 5])
def test_io_binding(rows):
    def job(ort):
        opened, x, y, top = (
            session(ort),
            X.copy(),
            np.zeros((rows, 3), np.float32),
            np.zeros((2, 1), np.int64),
        )
        binding = opened.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("z")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("top", ort.OrtValue.ortvalue_from_numpy(top))
        opened.run_with_iobinding(binding)
        first = binding.copy_outputs_to_cpu()
        x *= -1
        opened.run_with_iobinding(binding)
        return [first, y, top, [value.numpy() for value in binding.get_outputs()]]

    judged(job)
    judged(lambda ort: (opened := session(ort)).run_with_iobinding(opened.io_binding()))


@pytest.mark.parametrize("feed", [{"x": X}, {"x": X.T}])
def test_run_async(feed):
    def job(ort):
        options, done, results = ort.SessionOptions(), threading.Event(), []
        options.intra_op_num_threads = 2

        def callback(outputs, data, error):
            results.extend([outputs, data, bool(error)])
            done.set()

        opened = session(ort, DENSE, options)
        opened.run_async(["y"], feed, callback, "mine")
        assert done.wait(20)
        # onnxruntime deadlocks if its session is freed while its thread still needs the interpreter.
        time.sleep(0.05)
        return results

    judged(job)


@pytest.mark.parametrize("delay", [None, 0.05])
def test_terminate(delay):
    def job(ort):
        opened, options = session(ort, ENDLESS), ort.RunOptions()
        options.terminate = delay is None
        threading.Timer(delay or 0, setattr, (options, "terminate", True)).start()
        opened.run(None, {"x": X[0, :1]}, options)

    assert "terminate flag" in str(judged(job))


def test_many_threads():
    opened, inputs = session(planish.ort), [normal(1 + i % 7, 3, seed=i) for i in range(400)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: opened.run(["y"], {"x": x})[0], inputs))
    assert_close(results, [x * np.float32([1, 2, 3]) for x in inputs])


def test_a_model_that_planish_refuses_runs_on_onnxruntime(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    session(onnxruntime, DENSE, options)
    with pytest.warns(UserWarning, match="model.ort runs on onnxruntime, since: "):
        opened = planish.ort.InferenceSession(tmp_path / "model.ort", planish.ort.SessionOptions())
    run_options = planish.ort.RunOptions()
    assert_close(
        opened.run(["y"], {"x": planish.ort.OrtValue.ortvalue_from_numpy(X)}, run_options),
        [X * np.float32([1, 2, 3])],
    )
    run_options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        opened.run(None, {"x": X}, run_options)


def test_an_option_that_changes_the_result_is_honoured_there():
    options = planish.ort.SessionOptions()
    options.add_initializer("w", planish.ort.OrtValue.ortvalue_from_numpy(np.float32([5, 5, 5])))
    with pytest.warns(UserWarning, match="cannot honour the option add_initializer"):
        opened = session(
            planish.ort, from_text("g (float[2,3] x) => (y) { y = Mul(x, w) }", {"w": X[0]}), options
        )
    assert_close(opened.run(None, {"x": X}), [X * 5])
