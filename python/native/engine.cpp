#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "context.hpp"
#include "device.hpp"
#include "queue.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

/// Calls the overload for a `Network` or for a `Source`.
template <class Job>
auto on_model(nb::handle model, const Job& job) {
  const auto work = [&](const auto& from) { return without_gil([&] { return job(from); }); };
  return nb::isinstance<Network>(model) ? work(nb::cast<const Network&>(model))
                                        : work(nb::cast<const Source&>(model));
}

void bind_building(nb::module_& module) {
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def(nb::new_([](std::map<std::string, int64_t> dims, std::map<std::string, std::vector<Shape>> shapes,
                       std::string precision, std::vector<std::string> backend, size_t workspace,
                       bool optimize, std::vector<std::string> disable, std::vector<std::string> targets,
                       nb::handle cache, std::vector<std::string> keep_fp32, bool tune) {
        return BuildOptions{std::move(dims),
                            std::move(shapes),
                            std::move(precision),
                            std::move(backend),
                            workspace,
                            optimize,
                            std::move(disable),
                            std::move(targets),
                            to_path(cache),
                            {},
                            std::move(keep_fp32),
                            tune};
      }))
      .def("set_format", [](BuildOptions& self, nb::handle layer, std::string format) {
        self.layers[from_str(layer)] = {std::move(format)};
      });
  module.def(
      "build",
      [](nb::handle model, BuildOptions options, nb::handle progress) {
        options.progress = progress_callback(progress);
        return on_model(model, [&](const auto& from) { return build(from, options); });
      },
      "model"_a, "options"_a, "progress"_a.none());
  module.def("check", [](nb::handle model, const BuildOptions& options) {
    return to_list(on_model(model, [&](const auto& from) { return check(from, options); }));
  });
  module.def(
      "load",
      [](const Source& source, bool mmap, bool rebuild, bool use_compiled, nb::handle progress) {
        const LoadOptions options{mmap, rebuild, progress_callback(progress), use_compiled};
        return without_gil([&] { return load(source, options); });
      },
      "source"_a, "mmap"_a, "rebuild"_a, "use_compiled"_a, "progress"_a.none());
  module.def("optimizations", optimizations, "backend"_a = "cpu",
             "The names that `disable` takes, in the order in which they act.");
}

nb::list fallback_events(const Engine& engine) {
  nb::list events;
  for (const FallbackEvent& event : engine.fallback_events()) {
    events.append(
        helper("_types", "FallbackEvent")(event.backend, to_string(event.code), to_str(event.cause)));
  }
  return events;
}

nb::object context(const Engine& engine, std::optional<int64_t> threads,
                   const std::optional<std::map<std::string, std::string>>& state,
                   std::optional<uint64_t> seed, std::optional<uintptr_t> stream,
                   const std::string& kv_cache_type) {
  if (threads.value_or(0) < 0) throw Error(ErrorCode::invalid_option, "the number of threads is negative");
  ContextOptions options{.threads = static_cast<size_t>(threads.value_or(0)),
                         .seed = seed,
                         .stream = to_stream(stream),
                         .kv_cache_type = to_cache_type(kv_cache_type)};
  if (state) options.state = *state;
  return make_context(engine, options);
}

void save(const Engine& engine, nb::handle path, bool overwrite) {
  const std::string destination = to_path(path);
  without_gil([&] { engine.save(destination, overwrite); });
}

void save_epcontext(const Engine& engine, nb::handle path, bool embed, bool overwrite) {
  const std::string destination = to_path(path);
  without_gil([&] { engine.save_epcontext(destination, embed, overwrite); });
}

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<Engine> engine(module, "Engine",
                            "A compiled model. It never changes, and any thread may use it.");
  engine.def_prop_ro("inputs", [](const Engine& self) { return to_list(self.inputs()); })
      .def_prop_ro(
          "overridable_inputs", [](const Engine& self) { return to_list(self.overridable_inputs()); },
          "Inputs that have a default, which a run may feed or not.")
      .def_prop_ro("outputs", [](const Engine& self) { return to_list(self.outputs()); })
      .def_prop_ro("backend", &Engine::backend)
      .def_prop_ro("target", &Engine::target)
      .def_prop_ro("rebuilt", &Engine::rebuilt)
      .def_prop_ro(
          "precision_report", [](const Engine& self) { return to_python(self.precision_report()); },
          "What the search found, if it was built with `max_error`; otherwise None.")
      .def_prop_ro("fallback_events", fallback_events)
      .def("context", context, nb::kw_only(), "threads"_a = nb::none(), "state"_a = nb::none(),
           "seed"_a = nb::none(), "stream"_a = nb::none(), "kv_cache_type"_a = "fp32",
           "Working memory and state for one caller at a time.")
      .def("__reduce__", [](nb::handle self) { return reduce(self, "load"); })
      .def("save", save, "path"_a, nb::kw_only(), "overwrite"_a = true, "Writes an engine file, atomically.")
      .def("save_epcontext", save_epcontext, "path"_a, "embed"_a = true, nb::kw_only(), "overwrite"_a = false,
           "Writes an ONNX model of one EPContext node, with the engine inside it or in `<path>.planish`.")
      .def(
          "serialize_epcontext",
          [](const Engine& self) {
            return to_bytes(without_gil([&] { return self.serialize_epcontext(); }));
          },
          "The bytes of an EPContext model with the engine inside it.")
      .def(
          "serialize",
          [](const Engine& self) { return to_bytes(without_gil([&] { return self.serialize(); })); },
          "The bytes of an engine file.");
  bind_queues(module, engine);
  bind_building(module);
}

}  // namespace planish::python
