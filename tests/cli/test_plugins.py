"""Every plugin is loaded in a process of its own, since none can be unloaded."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal
from support.command import EXAMPLE_PLUGIN, command, command_json, saved

INCLUDE = Path(__file__).parents[2] / "include"
PLUGIN = ("--plugin", EXAMPLE_PLUGIN)
WEIGHTS = normal(3, 2)


def example(text, constants=None):
    return saved(from_text(text, constants, {"com.example": 1}))


@pytest.fixture
def model():
    np.save("x.npy", normal(5, 3))
    text = "g (float[n,3] x) => (y) { c = com.example.SoftClip<limit=0.5>(x) y = MatMul(c, w) }"
    return example(text, {"w": WEIGHTS})


def assert_right(path):
    assert_close(np.load(path), 0.5 * np.tanh(normal(5, 3) / 0.5) @ WEIGHTS)


def compiled(source):
    Path("plugin.c").write_text("#include <planish/plugin.h>\n" + source)
    subprocess.run(["cc", "-shared", "-fPIC", "-I", INCLUDE, "plugin.c", "-o", "plugin.so"], check=True)
    return "plugin.so"


def test_an_engine_needs_the_plugin_that_it_was_built_with(model):
    assert "a plugin can add it" in command("check", model, status=1).stdout
    built = command_json("build", model, "-o", "engine", *PLUGIN)
    assert built["outputs"][0]["shape"] == ["n", 2]
    missing = command_json("run", "engine", status=1)["error"]
    assert missing["code"] == "missing_plugin"
    assert "com.example::SoftClip" in missing["message"]
    shutil.copy(EXAMPLE_PLUGIN, "here.so")
    command("run", "engine", "--plugin", "here.so", "--plugin", "./here.so", "-i", "x.npy", "-o", "out")
    assert_right("out/y.npy")
    command("verify", "engine", *PLUGIN)


def test_python(model):
    script = f"""
import numpy, planish
planish.load_plugin({str(EXAMPLE_PLUGIN)!r})
engine = planish.load(planish.build({model!r}).serialize())
numpy.save("y.npy", engine.run({{"x": numpy.load("x.npy")}})["y"])
"""
    subprocess.run(
        [sys.executable, "-c", script], env={"PYTHONPATH": Path(planish.__file__).parents[1]}, check=True
    )
    assert_right("y.npy")
    with pytest.raises(FileNotFoundError):
        planish.load_plugin(Path("absent.so"))


@pytest.mark.parametrize("bins", [1, 7])
def test_a_shape_that_depends_on_an_inputs_elements(bins):
    model = example("g (float[n] x, int64 bins) => (y) { h = com.example.Histogram(x, bins) y = Neg(h) }")
    x = np.random.default_rng(0).random(100, np.float32)
    np.savez("in.npz", x=x, bins=bins)
    command("run", model, *PLUGIN, "-i", "in.npz", "-o", "out")
    assert_close(np.load("out/y.npy"), -np.histogram(x, bins, (0, 1))[0])


@pytest.mark.parametrize(
    ("action", "text", "message"),
    [
        ("check", "g (double[n] x) => (y) { y = com.example.SoftClip(x) }", "x must be float32"),
        ("check", "g (float[n] x) => (y) { y = com.example.SoftClip<limit=2>(x) }", "must be a float"),
        ("check", "g (string[n] x) => (y) { y = com.example.SoftClip(x) }", "cannot take or give strings"),
        ("check", "g (float[n] x) => (y) { y = com.example.SoftClip(x, x) }", "input"),
        ("check", "g (float[2] x) => (y) { y = com.example.Histogram(x, zero) }", "at least 1"),
        ("run", "g (float[50] x) => (y) { y = com.example.Histogram(x, two) }", "must lie in"),
    ],
)
def test_a_plugins_refusal_names_the_node(action, text, message):
    done = command(action, example(text, {"zero": 0, "two": 2}), *PLUGIN, status=1)
    assert "node 0 (com.example::" in done.stdout + done.stderr
    assert message in done.stdout + done.stderr


def test_what_is_no_plugin(model):
    assert "cannot load" in command("check", model, "--plugin", model, status=1).stderr
    assert "is no plugin" in command("check", model, "--plugin", compiled("int other;"), status=2).stderr


def test_verify_finds_a_plugin_whose_results_vary():
    plugin = compiled("""
        static const char* count(const PlanishPluginCall* call) {
          static float calls;
          *(float*)call->outputs[0].data = ++calls;
          return 0;
        }
        static const PlanishPluginOperator op = {"com.example", "Count", 1, 1, 1, 1, 1, .run = count};
        static const PlanishPlugin plugin = {1, &op, 1};
        const PlanishPlugin* planish_plugin(void) { return &plugin; }
    """)
    model = example("g (float[1] x) => (y) { a = Neg(x) b = com.example.Count(a) y = Abs(b) }")
    fault = command_json("verify", model, "--plugin", plugin, status=1)["fault"]
    assert (fault["kind"], fault["node"]["op"]) == ("runtime", "com.example::Count")


def test_the_manuals_sample():
    manual = (INCLUDE.parent / "docs" / "plugins.md").read_text()
    plugin = compiled(manual.split("```c\n")[1].split("```")[0])
    np.save("x.npy", normal(2, 3))
    model = example("g (float[n,3] x) => (y) { y = com.example.Twice(x) }")
    command("run", model, "--plugin", plugin, "-i", "x.npy", "-o", "out")
    assert_close(np.load("out/y.npy"), 2 * normal(2, 3))


def padding_plugin(length):
    return compiled(f"""
static const char* infer(const PlanishPluginCall* call) {{
  call->outputs[0].rank = 1;
  call->outputs[0].shape[0] = {length};
  return 0;
}}
static const char* fill(const PlanishPluginCall* call) {{
  for (int i = 0; i < {length}; ++i) ((float*)call->outputs[0].data)[i] = 0;
  return 0;
}}
static const PlanishPluginOperator kZeros = {{"com.example", "Zeros", 1, 1, 1, 1, 1, 0, infer, 0, fill}};
static const PlanishPlugin kPlugin = {{PLANISH_PLUGIN_VERSION, &kZeros, 1}};
const PlanishPlugin* planish_plugin(void) {{ return &kPlugin; }}""")


def test_a_changed_shape_rule_reaches_cached_and_saved_engines():
    model = example("g (float[1] x) => (y) { z = com.example.Zeros(x)  y = Size(z) }")
    np.save("x.npy", normal(1))
    command("build", model, "-o", "engine", "--cache", "cache", "--plugin", padding_plugin(4))
    for length in (4, 8):
        plugin = ("--plugin", padding_plugin(length))
        for name, source in (("cached", (model, "--cache", "cache")), ("saved", ("engine",))):
            result = command("run", *source, *plugin, "-i", "x.npy", "-o", f"{name}{length}")
            assert np.load(f"{name}{length}/y.npy") == length
        assert ("another version of a plugin" in result.stderr) == (length == 8)
