#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "precision_report.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

/// The arguments must outlive the result. A sample's arrays are kept in `holders` until the next is read.
std::vector<Sample> samples_in(const Network& network, nb::handle sequence, nb::list& holders) {
  std::vector<Sample> samples;
  for (size_t i = 0; i < nb::len(sequence); ++i) {
    const auto read = [&network, &holders, sequence, i] {
      const nb::gil_scoped_acquire held;
      holders = nb::list();
      try {
        return to_inputs(network, sequence[nb::int_(i)], holders);
      } catch (const nb::python_error& error) {
        // As an `Error`, it will be given the sample's name.
        if (!error.matches(helper("_errors", "InvalidError"))) throw;
        throw Error(ErrorCode::invalid_input, from_str(nb::str(error.value())));
      }
    };
    samples.push_back({"sample " + std::to_string(i), read});
  }
  return samples;
}

std::vector<Sample> samples_of(const Network& network, nb::handle given, const ImageOptions& images,
                               nb::list& holders) {
  return nb::isinstance<nb::str>(given) ? find_samples(network, to_path(given), images)
                                        : samples_in(network, given, holders);
}

/// The function, which may be `None`, must outlive the result.
Metric metric_of(nb::handle function) {
  if (function.is_none()) return nullptr;
  return [function](const Outputs& actual, const Outputs& expected) {
    const nb::gil_scoped_acquire held;
    return nb::cast<double>(
        helper("_precision", "score")(function, from_values(actual), from_values(expected)));
  };
}

nb::object describe(const Quantization& result) {
  nb::dict outputs;
  nb::dict worst;
  for (const OutputError& output : result.outputs) {
    outputs[to_str(output.name)] = output.error;
    worst[to_str(output.name)] =
        helper("_quantize", "SampleError")(to_str(output.worst.sample), output.worst.error);
  }
  nb::list layers;
  for (const auto& [name, op, error] : result.layers) {
    layers.append(helper("_quantize", "LayerError")(to_str(name), to_str(op), error));
  }
  return helper("_quantize", "Quantization")(result.network, outputs, layers, worst, to_list(result.left_out),
                                             to_python(result.precision_report));
}

}  // namespace

nb::object to_python(const std::optional<PrecisionReport>& report) {
  if (!report) return nb::none();
  return helper("_precision", "read_report")(to_str(cli::precision_json(*report)),
                                             to_str(cli::precision_text(*report)),
                                             to_str(cli::precision_page(*report)));
}

void bind_quantize(nb::module_& module) {
  nb::class_<ImageOptions>(module, "ImageOptions")
      .def(nb::init<int64_t, int64_t, std::vector<double>, std::vector<double>, bool, bool>());
  nb::class_<QuantizeOptions>(module, "QuantizeOptions")
      .def(nb::init<std::string, double, std::vector<std::string>, bool, size_t,
                    std::map<std::string, int64_t>, size_t>())
      .def_rw("allow_error", &QuantizeOptions::allow_error)
      .def_rw("keep_outliers", &QuantizeOptions::keep_outliers)
      .def_rw("max_error", &QuantizeOptions::max_error);
  module.def(
      "quantize",
      [](const Network& network, nb::handle given, const ImageOptions& images, QuantizeOptions options,
         nb::handle metric, nb::handle progress) {
        nb::list holders;
        const std::vector<Sample> samples = samples_of(network, given, images, holders);
        options.metric = metric_of(metric);
        options.progress = progress_callback(progress);
        return describe(without_gil([&] { return quantize(network, samples, options); }));
      },
      "network"_a, "samples"_a, "images"_a, "options"_a, "metric"_a.none(), "progress"_a.none());
  module.def(
      "build_within_budget",
      [](const Network& network, nb::handle given, const ImageOptions& images, BuildOptions options,
         double max_error, nb::handle metric, nb::handle progress) {
        nb::list holders;
        options.samples = samples_of(network, given, images, holders);
        options.max_error = max_error;
        options.metric = metric_of(metric);
        options.progress = progress_callback(progress);
        return without_gil([&] { return build(network, options); });
      },
      "network"_a, "samples"_a, "images"_a, "options"_a, "max_error"_a, "metric"_a.none(),
      "progress"_a.none());
}

}  // namespace planish::python
