"""Tensors in the emulated GPU's memory, which the CPU cannot touch, as inputs and as buffers for outputs."""

import ctypes

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal, run
from support.dlpack import LabelledCuda

MODEL = from_text(
    "g (float[n,8] x) => (y, z) { m = MatMul(x, w)\n y = Relu(m)\n z = Sinh(m) }", {"w": normal(8, 3)}
)
ON_GPU = from_text("g (float[n,8] x) => (y) { m = MatMul(x, w)\n y = Softmax(m) }", {"w": normal(8, 3)})
INFERRED_DIRECTION = 4
NON_BLOCKING = 1


class Device:
    """As little of an array library as the tests need."""

    def __init__(self, runtime):
        self.runtime = runtime

    def call(self, name, *arguments):
        assert getattr(self.runtime, name)(*arguments) == 0

    def stream(self):
        stream = ctypes.c_void_p()
        self.call("cudaStreamCreateWithFlags", ctypes.byref(stream), NON_BLOCKING)
        return stream

    def copy(self, target, source, stream):
        ends = [ctypes.c_void_p(array.ctypes.data) for array in (target, source)]
        self.call("cudaMemcpyAsync", *ends, ctypes.c_size_t(source.nbytes), INFERRED_DIRECTION, stream)

    def tensor(self, values, stream=None):
        """Its contents are only queued: on the stream, or else on the legacy one. `values` must last."""
        address = ctypes.c_void_p()
        self.call("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(values.nbytes))
        memory = (ctypes.c_char * values.nbytes).from_address(address.value)
        tensor = LabelledCuda(np.frombuffer(memory, values.dtype).reshape(values.shape))
        self.copy(tensor.array, values, stream)
        return tensor

    def read(self, tensor):
        """On a new stream, which finishes no other's work."""
        values, stream = np.empty(tensor.shape, tensor.array.dtype), self.stream()
        self.copy(values, tensor.array, stream)
        self.call("cudaStreamSynchronize", stream)
        return values


@pytest.fixture
def device(emulator):
    return Device(emulator)


def test_a_context_without_a_stream_waits(device):
    context = planish.build(MODEL, backend="cuda").context()
    for seed in range(3):
        x, zeros = normal(5, 8, seed=seed), np.zeros((5, 3), np.float32)
        buffers = {name: device.tensor(zeros) for name in "yz"}
        outputs = context.run({"x": device.tensor(x)}, out=buffers)
        assert outputs == buffers
        assert_close({name: device.read(buffer) for name, buffer in buffers.items()}, run(MODEL, {"x": x}))
        assert_close(context.run({"x": device.tensor(x)}), run(MODEL, {"x": x}))


def test_a_run_on_the_callers_stream_is_only_queued(device):
    stream = device.stream()
    context = planish.build(ON_GPU, backend="cuda").context(stream=stream.value)
    inputs, zeros = [normal(5, 8, seed=seed) for seed in range(4)], np.zeros((5, 3), np.float32)
    buffers = [device.tensor(zeros, stream) for _ in inputs]
    for x, buffer in zip(inputs, buffers, strict=True):
        context.run({"x": device.tensor(x, stream)}, out={"y": buffer})
    # The emulator's memory starts as NaN.
    assert np.isnan(device.read(buffers[-1])).all()
    device.call("cudaStreamSynchronize", stream)
    assert_close([device.read(buffer) for buffer in buffers], [run(ON_GPU, {"x": x})["y"] for x in inputs])
