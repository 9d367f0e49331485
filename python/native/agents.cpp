// The working parts of `planish.agents`, which documents them and converts their options.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "agents.hpp"
#include "planish/agents_scheduler.hpp"
#include "planish/crvo.hpp"
#include "planish/file.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace agents;
using namespace nb::literals;

AgentId to_agent(nb::handle object) {
  AgentId agent = 0;
  if (nb::try_cast(object, agent)) return agent;
  throw Error(ErrorCode::invalid_input,
              "an agent is an integer from 0 to 2**64 - 1, not " + from_str(nb::repr(object)));
}

TensorInfo to_info(const RowInfo& row) {
  TensorInfo info{.name = row.name, .kind = TensorInfo::Kind::tensor, .dtype = row.dtype};
  info.shape.emplace();
  for (const int64_t size : row.shape) info.shape->push_back({size});
  return info;
}

nb::list describe_rows(const std::vector<RowInfo>& rows) {
  nb::list infos;
  for (const RowInfo& row : rows) infos.append(to_python(to_info(row)));
  return infos;
}

/// Borrowed from `holders`.
TensorView to_view(nb::handle object, const RowInfo& info, nb::list& holders) {
  holders.append(object);
  if (const std::optional<TensorView> view = direct_view(object, info.dtype)) return *view;
  nb::object holder;
  const Value value = to_value(object, to_info(info), holder);
  holders.append(holder);
  if (value.is_tensor()) return value.tensor().view();
  throw Error(ErrorCode::invalid_input, "a row of \"" + info.name + "\" must be an array");
}

/// A dict of arrays as a row, for as long as this lives.
struct PythonRow {
  PythonRow(const Inferer& inferer, nb::handle mapping) {
    for (const auto [name, object] : to_dict(mapping)) {
      const RowInfo& info = inferer.inputs()[inferer.input_index(from_str(name))];
      fields.emplace_back(info.name, to_view(object, info, holders));
    }
  }

  std::vector<Field> fields;
  nb::list holders;
};

/// Each output is copied once, and the agents' rows are views of that copy.
nb::dict by_agent(const Inferer& inferer, const Results& results) {
  std::vector<std::pair<nb::object, nb::object>> columns;
  for (const RowInfo& info : inferer.outputs()) {
    columns.emplace_back(to_str(info.name), from_value(Tensor(results[columns.size()])));
  }
  nb::dict answers;
  for (size_t position = 0; position < results.size(); ++position) {
    nb::dict row;
    for (const auto& [name, column] : columns) row[name] = column[position];
    answers[nb::int_(results.agents()[position])] = row;
  }
  return answers;
}

struct PythonBatcher {
  PythonBatcher(const Inferer& of, size_t capacity) : inferer(of), batcher(of, capacity) {}
  PythonBatcher(const PythonBatcher&) = delete;

  void push(nb::handle agent, nb::handle row) {
    batcher.push(to_agent(agent), PythonRow(inferer, row).fields);
  }
  nb::dict execute() {
    return by_agent(inferer, without_gil([&] { return batcher.execute(); }));
  }

  Inferer inferer;
  Batcher batcher;
};

nb::dict infer(const Inferer& inferer, nb::handle mapping) {
  const nb::list rows = to_dict(mapping).items();
  PythonBatcher batch(inferer, rows.size());
  for (const nb::handle item : rows) batch.push(item[0], item[1]);
  return batch.execute();
}

/// The generator gives a row as dense float32, of the right length.
Inferer with_epsilon(const Inferer& inferer, nb::handle name, uint64_t seed, std::optional<float> constant,
                     const nb::object& generator) {
  Noise noise{seed, constant};
  if (!generator.is_none()) {
    noise.generator = [generator](AgentId agent, uint64_t step, std::span<float> row) {
      const nb::gil_scoped_acquire held;
      const nb::object drawn = generator(agent, step);
      std::ranges::copy(direct_view(drawn, DType::float32).value().values<float>(), row.begin());
    };
  }
  return inferer.with_epsilon(from_str(name), std::move(noise));
}

void restore_agent(Inferer& inferer, nb::handle agent, uint64_t step, nb::handle mapping) {
  std::vector<Outputs::Entry> values;
  nb::list holders;
  for (const auto [key, object] : to_dict(mapping)) {
    const RowInfo info{from_str(key)};
    values.emplace_back(info.name, Tensor(to_view(object, info, holders)));
  }
  inferer.restore_agent(to_agent(agent), {step, Outputs(std::move(values))});
}

/// For each outcome: the brain, its results, and `None` or a function that raises its error.
nb::list run_for(Scheduler& scheduler, double seconds) {
  nb::list outcomes;
  const std::span<const Outcome> finished = [&] {
    // Ctrl-C waits for the budget to run out, or it would be taken for the failure of one brain.
    const nb::gil_scoped_release released;
    return scheduler.run_for(seconds);
  }();
  for (const Outcome& outcome : finished) {
    nb::object raise = nb::none();
    if (outcome.error) raise = nb::cpp_function([error = outcome.error] { std::rethrow_exception(error); });
    outcomes.append(
        nb::make_tuple(outcome.brain, by_agent(scheduler.inferer(outcome.brain), outcome.results), raise));
  }
  return outcomes;
}

std::function<double()> to_clock(const nb::object& clock) {
  if (clock.is_none()) return nullptr;
  return [clock] {
    const nb::gil_scoped_acquire held;
    return nb::cast<double>(clock());
  };
}

void bind_inferers(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def(nb::new_([](const Engine& engine, size_t threads, std::optional<uint64_t> seed) {
             return without_gil([&] { return builder(engine, {.threads = threads, .seed = seed}); });
           }),
           "engine"_a, "threads"_a, "seed"_a.none())
      .def("build_fixed", &Builder::build_fixed)
      .def("build_memoizing", &Builder::build_memoizing)
      .def("build_dynamic", &Builder::build_dynamic);

  nb::class_<Inferer>(module, "Inferer")
      .def("inputs", [](const Inferer& self) { return describe_rows(self.inputs()); })
      .def("outputs", [](const Inferer& self) { return describe_rows(self.outputs()); })
      .def("input_index",
           [](const Inferer& self, nb::handle name) { return self.input_index(from_str(name)); })
      .def("row_by_row_reason", [](const Inferer& self) { return to_str(self.row_by_row_reason()); })
      .def("split", &Inferer::split)
      .def("with_epsilon", with_epsilon, "name"_a, "seed"_a, "constant"_a.none(), "generator"_a.none())
      .def("with_state", &Inferer::with_state)
      .def("find_state", &Inferer::find_state)
      .def("begin_agent", [](Inferer& self, nb::handle agent) { self.begin_agent(to_agent(agent)); })
      .def("end_agent", [](Inferer& self, nb::handle agent) { self.end_agent(to_agent(agent)); })
      .def("save_agent",
           [](const Inferer& self, nb::handle agent) {
             const AgentState state = self.save_agent(to_agent(agent));
             return nb::make_tuple(state.step, from_values(state.values));
           })
      .def("restore_agent", restore_agent)
      .def("swap_model", &Inferer::swap_model)
      .def("infer", infer);
}

}  // namespace

void bind_agents(nb::module_& module) {
  bind_inferers(module);
  nb::class_<PythonBatcher>(module, "Batcher")
      .def(nb::init<const Inferer&, size_t>())
      .def("push", &PythonBatcher::push)
      .def("size", [](const PythonBatcher& self) { return self.batcher.size(); })
      .def("clear", [](PythonBatcher& self) { self.batcher.clear(); })
      .def("execute", &PythonBatcher::execute);

  nb::class_<Scheduler>(module, "Scheduler")
      .def(nb::new_([](size_t threads, size_t least_rows, const nb::object& clock) {
             return Scheduler({.threads = threads, .least_rows = least_rows, .clock = to_clock(clock)});
           }),
           "threads"_a, "least_rows"_a, "clock"_a.none())
      .def("add", &Scheduler::add)
      .def("remove", &Scheduler::remove)
      .def("inferer", &Scheduler::inferer)
      .def("push",
           [](Scheduler& self, BrainId brain, nb::handle agent, nb::handle row) {
             self.push(brain, to_agent(agent), PythonRow(self.inferer(brain), row).fields);
           })
      .def("queued", &Scheduler::queued)
      .def("run_for", run_for);

  module.def("to_crvo", [](const Network& network) { return to_bytes(to_crvo(network)); });
  module.def("export_crvo", [](const Network& network, nb::handle path, bool overwrite) {
    save_bytes(to_path(path), to_crvo(network), overwrite);
  });
}

}  // namespace planish::python
