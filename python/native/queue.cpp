// Runs that share a pool: those of an engine, and those of a batched one.
#include "queue.hpp"

#include <atomic>

#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

/// Runs whose completions are still to take the GIL. The interpreter waits for them before it ends.
std::atomic<int> unfinished_runs = 0;

/// Dropping it stops the run.
struct PendingRun {
  PendingRun() = default;
  PendingRun(const PendingRun&) = delete;
  PendingRun& operator=(const PendingRun&) = delete;
  ~PendingRun() { source.request_stop(); }

  std::stop_source source;
};

Engine engine_in(const Engine& engine) {
  return engine;
}

Engine engine_in(const RunQueue& queue) {
  return queue.engine();
}

RunOptions pooled_options(nb::handle timeout, nb::handle threads) {
  RunOptions options = run_options(timeout);
  if (!threads.is_none()) options.threads = nb::cast<size_t>(helper("_options", "count")(threads, "threads"));
  return options;
}

/// Takes over a reference to the `concurrent.futures.Future`.
void fulfil(nb::handle reference, const Outputs& outputs, const std::exception_ptr& failure) {
  const nb::gil_scoped_acquire held;
  const nb::object future = nb::steal(reference);
  // Called from Python, so that what it throws is translated as for any other call.
  const auto result = [&] {
    if (failure) std::rethrow_exception(failure);
    return from_values(outputs);
  };
  try {
    helper("_awaiting", "fulfil")(future, nb::cpp_function(result));
  } catch (nb::python_error& error) {
    error.discard_as_unraisable(future);
  }
}

template <class Runner>
nb::dict run_pooled(const Runner& runner, nb::handle mapping, nb::handle timeout, nb::handle threads) {
  nb::list holders;
  const std::vector<Input> inputs = to_inputs(engine_in(runner), mapping, holders);
  const RunOptions options = pooled_options(timeout, threads);
  return from_values(without_gil([&] { return runner.run(inputs, options); }));
}

template <class Runner>
nb::object run_async(const Runner& runner, nb::handle mapping, nb::handle timeout, nb::handle threads) {
  const auto start = [&](nb::handle future) {
    nb::list holders;
    const std::vector<Input> inputs = to_inputs(engine_in(runner), mapping, holders);
    auto pending = std::make_unique<PendingRun>();
    RunOptions options = pooled_options(timeout, threads);
    options.stop = pending->source.get_token();
    // The completion cannot begin before this thread gives up the GIL.
    runner.run_async(inputs, options, [future](const Outputs& outputs, const std::exception_ptr& failure) {
      fulfil(future, outputs, failure);
      --unfinished_runs;
      unfinished_runs.notify_all();
    });
    future.inc_ref();
    ++unfinished_runs;
    return nb::cast(pending.release(), nb::rv_policy::take_ownership);
  };
  return helper("_awaiting", "awaitable")(nb::cpp_function(start));
}

template <class Runner>
void bind_runs(nb::class_<Runner>& runner) {
  runner
      .def("run", run_pooled<Runner>, "inputs"_a, nb::kw_only(), "timeout"_a = nb::none(),
           "threads"_a = nb::none(), "Runs on a context from a bounded pool; safe from any thread.")
      .def("run_async", run_async<Runner>, "inputs"_a, nb::kw_only(), "timeout"_a = nb::none(),
           "threads"_a = nb::none(),
           "Copies the inputs and starts a run. Awaiting the result gives the outputs, and cancelling it "
           "stops the run.");
}

RunQueue batched(const Engine& engine, nb::handle max_batch, double max_delay, nb::handle pool_size) {
  const nb::object count = helper("_options", "count");
  const QueueOptions options{
      .max_batch = nb::cast<size_t>(count(max_batch, "max_batch")),
      .max_delay = max_delay,
      .pool_size = pool_size.is_none() ? 0 : nb::cast<size_t>(count(pool_size, "pool_size"))};
  return without_gil([&] { return engine.batched(options); });
}

}  // namespace

void bind_queues(nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<RunQueue> queue(module, "RunQueue", "Joins the requests of many callers into batches.");
  bind_runs(engine);
  bind_runs(queue);
  queue.def_prop_ro("engine", [](const RunQueue& self) { return self.engine(); })
      .def_prop_ro(
          "obstacle",
          [](const RunQueue& self) -> nb::object {
            return self.obstacle().empty() ? nb::object(nb::none()) : to_str(self.obstacle());
          },
          "Why requests run apart; None if they are joined.")
      .def_prop_ro(
          "runs", [](const RunQueue& self) { return self.statistics().runs; },
          "How many runs have ended. A batch is one.");
  engine
      .def("batched", batched, "max_batch"_a = 32, "max_delay"_a = 0.002, nb::kw_only(),
           "pool_size"_a = nb::none(),
           "A queue that joins requests, where their rows provably do not affect each other.")
      .def_prop_rw(
          "pool_size", &Engine::pool_size,
          [](const Engine& self, nb::handle size) {
            self.set_pool_size(nb::cast<size_t>(helper("_options", "count")(size, "pool_size")));
          },
          "How many runs are in progress at once.");

  nb::class_<PendingRun>(module, "PendingRun", nb::is_weak_referenceable())
      .def("cancel", [](PendingRun& self) { self.source.request_stop(); });
  module.def("forget_runs", [] { unfinished_runs = 0; });
  module.def("await_runs", [] {
    const nb::gil_scoped_release released;
    for (int left = 0; (left = unfinished_runs) > 0;) unfinished_runs.wait(left);
  });
}

}  // namespace planish::python
