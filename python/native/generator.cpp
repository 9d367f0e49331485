#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "context.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

Generator open_generator(nb::handle model, BuildOptions build, nb::handle progress, size_t threads,
                         const std::string& kv_cache_type, int64_t context_length, bool draft) {
  build.progress = progress_callback(progress);
  const GeneratorOptions options{std::move(build),
                                 {.threads = threads, .kv_cache_type = to_cache_type(kv_cache_type)},
                                 context_length,
                                 draft};
  const auto open = [&](const auto& from) { return without_gil([&] { return Generator(from, options); }); };
  return nb::isinstance<Network>(model) ? open(nb::cast<const Network&>(model)) : open(to_path(model));
}

void start_text(Generator& generator, const std::vector<int64_t>& prompt, std::optional<int64_t> max_tokens,
                std::optional<double> temperature, std::optional<int64_t> top_k, std::optional<double> top_p,
                std::optional<double> repetition_penalty, std::optional<uint64_t> seed,
                std::optional<std::vector<int64_t>> stop) {
  const GenerateOptions options{max_tokens,         temperature, top_k,          top_p,
                                repetition_penalty, seed,        std::move(stop)};
  without_gil([&] { generator.start(prompt, options); });
}

void run_encoder(Generator& generator, nb::handle mapping) {
  nb::list holders;
  const std::vector<Input> inputs = generator.encoder_inputs().empty()
                                        ? std::vector<Input>()
                                        : to_inputs(generator.encoder_inputs(), {}, mapping, holders);
  without_gil([&] { generator.encode(inputs); });
}

}  // namespace

void bind_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def_static("open", open_generator, "model"_a, "build"_a, "progress"_a.none(), "threads"_a,
                  "kv_cache_type"_a, "context_length"_a, "draft"_a)
      .def("vocabulary_size", &Generator::vocabulary_size)
      .def("context_length", &Generator::context_length)
      .def("encode", run_encoder)
      .def("start", start_text, "prompt"_a, "max_tokens"_a.none(), "temperature"_a.none(), "top_k"_a.none(),
           "top_p"_a.none(), "repetition_penalty"_a.none(), "seed"_a.none(), "stop"_a.none())
      .def("next", [](Generator& self) { return without_gil([&] { return self.next(); }); })
      .def("tokens", &Generator::tokens)
      .def("rewind", &Generator::rewind)
      .def("reset", &Generator::reset)
      .def("cancel", &Generator::cancel);
}

}  // namespace planish::python
