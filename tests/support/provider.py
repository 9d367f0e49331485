"""Stock ONNX Runtime with Planish's provider registered."""

import json
import os
import tempfile
from pathlib import Path

import pytest

import planish
from bench import provider, runtimes
from support.models import from_text, normal

OURS = provider.PROVIDER
CPU = "CPUExecutionProvider"


def options(**settings):
    """Skips the test if the provider was not built."""
    try:
        return provider.provider_options(**settings)
    except planish.Error:
        pytest.skip("the provider for ONNX Runtime was not built, for want of its headers")


def session(model, session_options=None):
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return provider.provider_session(source, session_options or options())


def run_profiled(model, cases, session_options=None):
    """The outputs for each dict of inputs, and which providers ran the nodes of one run, in sorted order."""
    session_options = session_options or options()
    with tempfile.TemporaryDirectory() as folder:
        session_options.enable_profiling = True
        session_options.profile_file_prefix = os.path.join(folder, "profile")
        running = session(model, session_options)
        outputs = [runtimes.onnxruntime_call(running)(inputs) for inputs in cases]
        events = json.loads(Path(running.end_profiling()).read_text())
    nodes = {event["name"]: event["args"]["provider"] for event in events if event["cat"] == "Node"}
    return outputs, sorted(nodes.values())


def in_form(form, path, folder):
    """The model as it is, or as one of Planish's EPContext files."""
    if form == "onnx":
        return path
    planish.build(path).save_epcontext(folder / "exported.onnx", embed=form == "embedded")
    return folder / "exported.onnx"


each_form = pytest.mark.parametrize("form", ["onnx", "embedded", "beside"])


def split_model():
    """Planish has no SampleOp, and a value passes it by."""
    return from_text(
        """g (float[3,3] x) => (float[3,3] y) {
            a = Add(x, w)
            same = com.microsoft.SampleOp(a)
            b = MatMul(same, w)
            y = Add(b, a)
        }""",
        {"w": normal(3, 3, seed=1)},
    )
