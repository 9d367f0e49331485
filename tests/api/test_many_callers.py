"""`engine.run`, `run_async` and `batched` under concurrent callers."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import planish
from support import from_text, normal
from support.loops import COUNTING, FOR_EVER

WEIGHTS = {"w": normal(256, 256) / 16, "table": normal(10, 256)}


@pytest.fixture(scope="module")
def counter():
    return planish.build(from_text(COUNTING))


def turns(count):
    return {"n": np.array([count])}


def embedding(batch="n"):
    body = "e = Gather(table, ids)  h = MatMul(e, w)  y = MatMul(h, w)  echo = Identity(names)"
    return planish.build(
        from_text(f"g (int64[{batch},t] ids, string[{batch}] names) => (y, echo) {{ {body} }}", WEIGHTS)
    )


def request(seed, rows=1, tokens=200):
    ids = np.random.default_rng(seed).integers(10, size=(rows, tokens))
    return {"ids": ids, "names": np.array([f"{seed}.{row}" for row in range(rows)], object)}


def assert_is_own_answer(outputs, inputs):
    assert outputs["echo"].tolist() == inputs["names"].tolist()
    np.testing.assert_allclose(
        outputs["y"], (WEIGHTS["table"] @ WEIGHTS["w"] @ WEIGHTS["w"])[inputs["ids"]], atol=1e-4
    )


def gathered(runs):
    async def gather():
        return await asyncio.gather(*runs, return_exceptions=True)

    return asyncio.run(gather())


def thread_count():
    return len(os.listdir("/proc/self/task"))


def test_a_short_call_does_not_wait_for_long_ones(counter):
    endless = [counter.run_async(turns(FOR_EVER)) for _ in range(3 * counter.pool_size)]
    assert counter.run(turns(3), timeout=30)["y"] == 3
    assert asyncio.run(counter.run_async(turns(4), timeout=30))["y"] == 4
    for run in endless:
        run.close()


def test_a_run_that_outlasts_its_trials_gets_its_turn():
    engine = planish.build(from_text(COUNTING))
    engine.pool_size = 1
    start = time.perf_counter()
    engine.context().run(turns(20_000))
    long = int(20_000 * 0.3 / (time.perf_counter() - start))
    stopped, finished = gathered(
        [engine.run_async(turns(FOR_EVER), timeout=0.4), engine.run_async(turns(long))]
    )
    assert isinstance(stopped, TimeoutError)
    assert finished["y"] == long


def test_one_context_serves_in_order():
    engine, order = embedding(), []
    engine.pool_size = 1

    async def note(index, run):
        await run
        order.append(index)

    async def main():
        await asyncio.gather(*(note(index, engine.run_async(request(index))) for index in range(200)))

    asyncio.run(main())
    # Two workers may report neighbouring runs in either order.
    assert max(abs(place - index) for place, index in enumerate(order)) < 50


def test_threads_change_no_bit():
    engine = embedding()
    one, three, usual = (engine.run(request(0), threads=threads)["y"] for threads in (1, 3, None))
    assert one.tobytes() == three.tobytes() == usual.tobytes()
    with pytest.raises(planish.Error, match="threads"):
        engine.run(request(0), threads=-1)


def test_calls_in_flight_have_no_thread_each():
    engine = embedding()
    engine.run(request(0))
    before = thread_count()
    inputs = [request(seed, tokens=20) for seed in range(500)]
    runs = [engine.run_async(each) for each in inputs]
    assert thread_count() - before <= engine.pool_size + 2 + os.cpu_count()
    for outputs, each in zip(gathered(runs), inputs, strict=True):
        assert_is_own_answer(outputs, each)


def test_the_inputs_are_copied():
    inputs = request(0)
    run = embedding().run_async(inputs)
    inputs["ids"][:] = 0
    assert_is_own_answer(asyncio.run(run), request(0))


def test_a_timeout_holds_in_the_queue_and_in_the_run(counter):
    errors = gathered([counter.run_async(turns(FOR_EVER), timeout=0.3) for _ in range(20)])
    assert all(isinstance(error, TimeoutError) and error.code == "timeout" for error in errors)


def test_cancelling_stops_the_run():
    queue = planish.build(from_text(COUNTING)).batched(1, pool_size=1)

    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(queue.run_async(turns(FOR_EVER)), 0.05)
        never_started = asyncio.create_task(queue.run_async(turns(FOR_EVER)))
        never_started.cancel()

    asyncio.run(main())
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.1


@pytest.mark.parametrize("batch", ["n", "1"])
def test_requests_are_joined_and_each_gets_its_own_rows(batch):
    queue = embedding(batch).batched(max_batch=8, max_delay=1)
    inputs = [request(seed, 1 + seed % 3, 200 + seed % 2) for seed in range(120)]
    results = gathered([queue.run_async(each) for each in inputs])
    assert queue.obstacle is None
    assert 30 <= queue.runs < 120
    for outputs, each in zip(results, inputs, strict=True):
        assert_is_own_answer(outputs, each)


def test_a_lone_request_is_not_delayed():
    assert_is_own_answer(embedding().batched(max_delay=3600).run(request(0), timeout=30), request(0))


def test_a_bad_request_fails_alone():
    queue = embedding().batched(max_delay=1)
    inputs = [request(seed) for seed in range(60)]
    inputs[20]["ids"][0, 0] = 99
    inputs[30]["ids"] = inputs[30]["ids"].astype(np.float32)
    del inputs[40]["names"]
    results = gathered(
        [queue.run_async(each, timeout=0 if seed == 50 else None) for seed, each in enumerate(inputs)]
    )
    for seed, outputs in enumerate(results):
        if seed in (20, 30, 40, 50):
            assert isinstance(outputs, planish.Error)
        else:
            assert_is_own_answer(outputs, inputs[seed])


@pytest.mark.parametrize(
    ("body", "is_independent"),
    [
        ("y = Softmax<axis = 1>(x)", True),
        ("length = Shape<start = 1>(x)  count = Cast<to = 1>(length)  y = Div(x, count)", True),
        ("rows = Shape<end = 1>(x)  count = Cast<to = 1>(rows)  y = Div(x, count)", False),
        ("size = Size(x)  count = Cast<to = 1>(size)  y = Div(x, count)", False),
        ("shape = Shape(x)  flat = Reshape(x, all)  high = Relu(flat)  y = Reshape(high, shape)", True),
        ("shape = Shape(x)  turned = Transpose(x)  y = Reshape(turned, shape)", False),
        ("turned = Transpose(x)  y = MatMul(x, turned)", False),
        ("turned = Transpose(x)  y = Add(x, turned)", False),
        ("rows = Shape<end = 1>(x)  y = Slice(x, zero, rows, one)", False),
    ],
)
def test_the_proof_allows_other_sizes_to_be_open(body, is_independent):
    model = from_text(f"g (float[n,t] x) => (y) {{ {body} }}", {"all": [-1], "zero": [0], "one": [1]})
    assert (planish.build(model).batched().obstacle is None) == is_independent


def test_rows_that_affect_each_other_run_apart():
    queue = planish.build(from_text("g (float[n,4] x) => (y) { y = Softmax<axis = 0>(x) }")).batched()
    results = gathered([queue.run_async({"x": normal(1, 4, seed=seed)}) for seed in range(50)])
    assert "Softmax" in queue.obstacle
    assert queue.runs == 50
    assert all((outputs["y"] == 1).all() for outputs in results)


def test_waiting_and_awaiting_callers_together():
    queue = embedding().batched(max_batch=4)
    barrier = threading.Barrier(12)

    def call(caller):
        barrier.wait()
        for seed in range(caller, 360, 12):
            inputs, timeout = request(seed, tokens=50), 0.0005 if seed % 7 == 0 else None
            run = (
                queue.run
                if caller % 2
                else lambda *given, **options: asyncio.run(queue.run_async(*given, **options))
            )
            try:
                assert_is_own_answer(run(inputs, timeout=timeout), inputs)
            except TimeoutError:
                assert timeout

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(call, range(12)))


@pytest.mark.parametrize("options", [{"max_batch": 0}, {"max_delay": -1}, {"pool_size": 10**6}])
def test_bad_options(counter, options):
    with pytest.raises(planish.Error):
        counter.batched(**options)


@pytest.mark.unsanitized("it starts threads after a fork", only="tsan")
def test_a_process_may_fork_and_end_with_runs_in_flight(counter, tmp_path):
    counter.save(tmp_path / "engine")
    program = f"""if True:
        import asyncio, os, sys, numpy, planish
        engine = planish.load(sys.argv[1])
        held = [engine.run_async({{"n": numpy.array([{FOR_EVER}])}}) for _ in range(8)]
        if os.fork() == 0:
            sys.exit(int(asyncio.run(engine.run_async({{"n": numpy.array([7])}}))["y"][0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "engine"], timeout=60) == b"7\n"
