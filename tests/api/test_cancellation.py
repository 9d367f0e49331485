"""Each piece of work here would take from many seconds to hours if it were not stopped."""

import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

import planish
from support import from_text, normal
from support.models import one_node

# Of processor time, so that a busy machine does not matter. Work that is stopped takes a tenth of it.
PATIENCE = 5


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def attention():
    text = (
        "g (float[1,n,16] q, float[1,16,n] k) => (y) { s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, q) }"
    )
    return from_text(text), {"q": ones(1, 400_000, 16), "k": ones(1, 16, 400_000)}


def suppression():
    corners = np.arange(400_000, dtype=np.float32).reshape(1, -1, 1) * 2 + np.float32([0, 0, 1, 1])
    return one_node("NonMaxSuppression", corners, ones(1, 1, 400_000), np.array([2**62]), constant=[2])


def recurrence():
    weights = normal(2, 4096, 1), normal(2, 4096, 1024) / 32
    model, feeds = one_node(
        "LSTM", ones(4000, 1, 1), *weights, constant=[1, 2], hidden_size=1024, direction="bidirectional"
    )
    return model, feeds


def long_filter(**options):
    return one_node("Conv", ones(1, 1, 2_000_000), ones(1, 1, 100_000), **options)


LONG_STEPS = {
    "attention": attention,
    "suppression": suppression,
    "recurrence": recurrence,
    "filter": lambda: long_filter(constant=[1]),
    "convolution": lambda: one_node("Conv", ones(1, 16, 1000, 1000), ones(16, 16, 99, 99), constant=[1]),
    "pool": lambda: one_node("MaxPool", ones(1, 1, 1_000_000), kernel_shape=[100_000]),
    "product": lambda: one_node(
        "MatMul", ones(2000, 2000, dtype=np.int32), ones(2000, 10_000, dtype=np.int32)
    ),
    "determinant": lambda: one_node("Det", np.eye(5000, dtype=np.float32) + 1),
    "lrn": lambda: one_node("LRN", ones(1, 1_000_000, 1, 1), size=100_001),
    "regions": lambda: one_node(
        "MaxRoiPool",
        ones(1, 1, 2000, 2000),
        np.float32([[0, 0, 0, 1999, 1999]] * 50_000),
        pooled_shape=[1, 1],
    ),
}


@contextmanager
def stopped_by(exception):
    start = time.process_time()
    with pytest.raises(exception) as caught:
        yield caught
    assert time.process_time() - start < PATIENCE


@contextmanager
def ctrl_c():
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with stopped_by(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("name", LONG_STEPS)
def test_a_timeout_stops_one_long_step(name):
    model, feeds = LONG_STEPS[name]()
    engine = planish.build(model)
    for threads in (1, 3):
        with stopped_by(TimeoutError):
            engine.context(threads=threads).run(feeds, timeout=0.1)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_context_is_stopped_inside_a_step_and_runs_again(threads):
    model, feeds = attention()
    context = planish.build(model).context(threads=threads)
    with ctrl_c():
        context.run(feeds)

    is_done = threading.Event()

    def cancel_until_done():
        while not is_done.wait(0.05):
            context.cancel()

    canceller = threading.Thread(target=cancel_until_done)
    canceller.start()
    try:
        with stopped_by(planish.Error) as caught:
            context.run(feeds)
    finally:
        is_done.set()
        canceller.join()
    assert caught.value.code == "cancelled"

    small = {"q": ones(1, 500, 16), "k": ones(1, 16, 500)}
    np.testing.assert_allclose(context.run(small)["y"], small["q"], rtol=1e-5)


def test_ctrl_c_stops_constant_folding():
    model, _ = one_node("LRN", ones(1, 250_000, 1, 1), constant=[0], size=250_001)
    with ctrl_c():
        planish.build(model)


def test_ctrl_c_stops_the_tools(tmp_path):
    model, feeds = long_filter(constant=[1])
    engine = planish.build(model)
    with ctrl_c():
        planish.verify(engine, feeds)
    with ctrl_c():
        planish.profile(engine, feeds)
    with ctrl_c():
        planish.quantize(model, [feeds], tmp_path / "int8.onnx")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_a_run_inside_a_callback():
    model, feeds = attention()
    engine = planish.build(model)
    with ctrl_c():
        planish.build(model, progress=lambda *_: engine.run(feeds))
