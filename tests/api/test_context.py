import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import planish
from support import assert_close, from_text, normal
from support.loops import COUNTER, FOREVER

ADD = from_text("g (float[n,3] a, float[n,3] b) => (sum, same) { sum = Add(a, b)  same = Identity(a) }")
SUMMER = from_text("""g (float[n,2] x, float[n,2] total) => (y, next) {
    next = Add(total, x)  y = Identity(total) }""")
CACHE = from_text("""g (float[batch,1] x, float[batch,length] past) => (y, present) {
    present = Concat<axis = 1>(past, x)  y = ReduceSum<keepdims = 0>(present) }""")


def assert_counts(runner):
    assert_close(runner.run({"turns": np.array(3), "x": normal(1)}), {"y": -normal(1)})


def refusal(call, *arguments, **options):
    with pytest.raises(planish.Error) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": normal(1, 3)}, 'input "b" is missing; it is float32[n,3]'),
        ({"c": normal(1, 3)}, 'there is no input "c"; the model has "a", "b"'),
        ({"a": np.zeros((1, 3))}, 'input "a" must be float32[n,3], got float64[1,3]'),
        ({"a": normal(3)}, 'input "a" must be float32[n,3], got float32[3]'),
        ({"a": normal(1, 4)}, 'input "a" must be float32[n,3], got float32[1,4]'),
        ({"a": None}, 'input "a" must be float32[n,3], got none'),
        ({"a": np.zeros(1, "m8[s]")}, 'input "a" must be float32[n,3], got an array of timedelta64[s]'),
    ],
)
def test_a_wrong_input_is_named_and_leaves_the_context_usable(inputs, message):
    engine = planish.build(ADD)
    good = {"a": normal(2, 3), "b": normal(1, 3)}
    for runner in (engine, engine.context()):
        runner.run(good)
        error = refusal(runner.run, inputs)
        assert (error.code, str(error)) == ("invalid_input", message)
        assert isinstance(error, ValueError)
        assert_close(runner.run(good)["sum"], good["a"] + good["b"])


@pytest.mark.parametrize("rows", [1, 10_000])
def test_the_caller_owns_the_outputs(rows, optimize):
    context = planish.build(ADD, optimize=optimize).context()
    a = normal(rows, 3)
    first = context.run({"a": a, "b": a})
    second = context.run({"a": -a, "b": -a})
    del context
    assert not np.shares_memory(first["same"], a)
    assert_close(first, {"sum": a + a, "same": a})
    first["sum"][:] = 0
    assert_close(second, {"sum": -a - a, "same": -a})


def test_outputs_go_into_buffers(optimize):
    context = planish.build(ADD, optimize=optimize).context()
    a = normal(2, 3)
    exact, roomy = np.zeros((2, 3), np.float32), np.zeros((5, 3), np.float32)
    outputs = context.run({"a": a, "b": a}, out={"sum": exact, "same": roomy})
    assert outputs["sum"] is exact
    assert np.shares_memory(outputs["same"], roomy)
    context.run({"a": -a, "b": -a})
    assert_close(outputs, {"sum": a + a, "same": a})
    assert not roomy[2:].any()


def test_a_buffer_that_will_not_do_is_refused():
    context = planish.build(ADD).context()
    a, spare, frozen = normal(2, 3), normal(2, 3), normal(2, 3)
    frozen.flags.writeable = False
    for out in (
        {"sum": np.zeros((2, 3))},
        {"sum": normal(1, 3)},
        {"sum": normal(3, 2).T},
        {"sum": frozen},
        {"sum": a},
        {"sum": spare, "same": spare},
        {"nothing": spare},
    ):
        assert refusal(context.run, {"a": a, "b": a}, out=out).code == "invalid_input"
    assert_close(a, normal(2, 3))


@pytest.mark.parametrize("dims", [{}, {"n": 3}])
def test_state_starts_at_zero_and_carries_on(dims, optimize):
    context = planish.build(SUMMER, dims=dims, optimize=optimize).context(state={"total": "next"})
    x = normal(3, 2)
    for _ in range(2):
        for step in range(4):
            assert_close(context.run({"x": x}), {"y": step * x + 0})
        assert_close(context.get_state(), {"total": 4 * x})
        context.reset_state()


def test_state_is_copied_in_and_out():
    context = planish.build(SUMMER).context(state={"total": "next"})
    start = normal(1, 2)
    context.set_state({"total": start})
    start[:] = 0
    saved = context.get_state()
    for _ in range(3):
        context.run({"x": normal(1, 2)})
    assert_close(saved, {"total": normal(1, 2)})


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1)])
def test_state_is_not_broadcast_to_another_batch(before, after, optimize):
    context = planish.build(SUMMER, optimize=optimize).context(state={"total": "next"})
    context.run({"x": normal(before, 2)})
    error = refusal(context.run, {"x": normal(after, 2)})
    assert error.code == "invalid_input"
    assert f'"total" was kept for n = {before}, but the inputs have {after}' in str(error)
    assert_close(context.get_state(), {"total": normal(before, 2)})
    context.reset_state()
    assert_close(context.run({"x": normal(after, 2)}), {"y": np.zeros((after, 2), np.float32)})
    context.set_state({"total": normal(1, 2)})
    assert "was kept for n = 1" in str(refusal(context.run, {"x": normal(3, 2)}))


def test_a_cache_may_share_its_name_with_the_new_tokens():
    model = from_text("g (float[n] x, float[n] past) => (present) { present = Concat<axis = 0>(past, x) }")
    context = planish.build(model).context(state={"past": "present"})
    context.set_state({"past": normal(0)})
    for length in (1, 3, 1):
        context.run({"x": normal(length)})
    assert_close(context.get_state(), {"past": np.concatenate([normal(1), normal(3), normal(1)])})


def test_two_states_can_trade_places(optimize):
    model = from_text("g (float[2] a, float[2] b) => (c, d) { c = Identity(b)  d = Identity(a) }")
    context = planish.build(model, optimize=optimize).context(state={"a": "c", "b": "d"})
    a, b = normal(2), normal(2, seed=1)
    context.set_state({"a": a, "b": b})
    for _ in range(3):
        assert context.run({}) == {}
        a, b = b, a
        assert_close(context.get_state(), {"a": a, "b": b})


def test_state_grows_and_survives_a_failed_run(optimize):
    context = planish.build(CACHE, optimize=optimize).context(state={"past": "present"})
    steps = normal(2, 40)
    for step in range(40):
        context.run({"x": steps[:, step : step + 1]})
        assert refusal(context.run, {"x": normal(3, 1)}).diagnostics[0].op == "Concat"
        assert_close(context.get_state(), {"past": steps[:, : step + 1]})


def test_mistakes_with_state_are_named():
    engine = planish.build(CACHE)
    assert 'no input "nothing"' in str(refusal(engine.context, state={"nothing": "present"}))
    assert 'no output "nothing"' in str(refusal(engine.context, state={"past": "nothing"}))
    assert 'cannot be the state "past"' in str(refusal(engine.context, state={"past": "y"}))
    context = engine.context(state={"past": "present"})
    assert "set_state" in str(refusal(context.run, {"x": normal(1, 1), "past": normal(1, 1)}))
    assert "not part of the state" in str(refusal(context.set_state, {"x": normal(1, 1)}))
    assert "must be float32[batch,length]" in str(refusal(context.set_state, {"past": normal(1)}))


def test_an_output_that_outgrows_its_input_is_refused():
    model = from_text("g (float[n] x, float[2] kept) => (next) { next = Identity(x) }")
    context = planish.build(model).context(state={"kept": "next"})
    context.run({"x": normal(2)})
    assert "must be float32[2], got float32[3]" in str(refusal(context.run, {"x": normal(3)}))
    assert_close(context.get_state(), {"kept": normal(2)})


def test_a_seed_fixes_the_series_of_draws():
    engine = planish.build(from_text("g () => (y) { y = RandomNormal<shape = [8]>() }"))

    def draws(seed):
        context = engine.context(seed=seed)
        return [context.run({})["y"].tolist() for _ in range(2)]

    assert draws(1) == draws(1) != draws(2)
    assert draws(1)[0] != draws(1)[1]


def test_the_workspace_is_a_cap(optimize):
    model = from_text("g (float[n] x) => (y) { a = Exp(x)  b = Concat<axis = 0>(a, x)  y = ReduceMax(b) }")
    engine = planish.load(planish.build(model, workspace=1 << 20, optimize=optimize).serialize())
    error = refusal(engine.run, {"x": np.zeros(1 << 20, np.float32)})
    assert error.code == "workspace_exceeded"
    assert engine.run({"x": np.zeros(8, np.float32)})["y"] == 1


def test_the_strings_of_earlier_runs_leave_the_workspace():
    model = from_text("g (string[n] x) => (y) { twice = StringConcat(x, x)  y = StringConcat(twice, x) }")
    context = planish.build(model, workspace=1 << 20).context()
    words = [f"too long to be stored inline {i}" for i in range(50)]
    kept = [context.run({"x": np.array([word] * 2000)})["y"] for word in words]
    assert [set(y) for y in kept] == [{word * 3} for word in words]


def test_memory_is_taken_ahead_for_a_profile_or_on_request():
    prepared = planish.build(ADD).context()
    prepared.prepare({"a": (5000, 3), "b": (5000, 3)})
    profile = [(1, 3), (8, 3), (5000, 3)]
    for context in (prepared, planish.build(ADD, shapes={"a": profile, "b": profile}).context()):
        assert context.workspace_bytes >= 5000 * 3 * 4
        for rows in (2, 6000):
            a = normal(rows, 3)
            assert_close(context.run({"a": a, "b": a})["sum"], a + a)
    assert '"b"' in str(refusal(prepared.prepare, {"a": (1, 3)}))


def test_a_timeout_stops_a_runaway_loop(optimize):
    engine = planish.build(COUNTER, optimize=optimize)
    for runner in (engine, engine.context()):
        error = refusal(runner.run, FOREVER, timeout=0.01)
        assert error.code == "timeout"
        assert isinstance(error, TimeoutError)
        assert refusal(runner.run, FOREVER, timeout=float("nan")).code == "invalid_option"
        assert_counts(runner)


def test_ctrl_c_stops_a_runaway_loop():
    engine = planish.build(COUNTER)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for runner in (engine, engine.context()):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
                runner.run(FOREVER)
            assert_counts(runner)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_busy_context_refuses_a_second_caller_and_can_be_cancelled():
    context = planish.build(COUNTER).context()
    codes = []
    refused = threading.Event()

    def call():
        codes.append(refusal(context.run, FOREVER).code)
        refused.set()

    threads = [threading.Thread(target=call) for _ in range(2)]
    for thread in threads:
        thread.start()
    refused.wait()
    while len(codes) < 2:
        context.cancel()
    assert codes == ["context_busy", "cancelled"]
    context.cancel()
    assert_counts(context)


def test_threads_share_an_engine():
    engine = planish.build(ADD)

    def work(rows):
        a = normal(rows, 3)
        return all(np.array_equal(engine.run({"a": a, "b": a})["sum"], a + a) for _ in range(100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1, 2000, 100)))
