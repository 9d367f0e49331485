#include "planish/quantize.hpp"

#include <algorithm>

#include "budget.hpp"
#include "commands/commands.hpp"
#include "destination.hpp"
#include "input_files.hpp"
#include "inputs.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr size_t kMaxLayersShown = 10;

std::string percent(double fraction) {
  return fmt::format("{:.2f}%", 100 * fraction);
}

std::string errors_text(const Quantization& result) {
  Table outputs("lrrl");
  outputs.add({"output", "error", "worst", "on"});
  for (const auto& [name, error, worst] : result.outputs)
    outputs.add({name, percent(error), percent(worst.error), worst.sample});
  if (result.layers.empty()) return outputs.text();

  Table layers("llr");
  layers.add({"layer", "operator", "error alone"});
  for (const LayerError& layer :
       std::span(result.layers).first(std::min(result.layers.size(), kMaxLayersShown))) {
    layers.add({layer.name, layer.op, percent(layer.error)});
  }
  return fmt::format("{}\n{}--exclude keeps a layer in float32\n", outputs.text(), layers.text());
}

class Quantize final : public Command {
 public:
  Usage usage() override {
    Usage usage{"quantize", "Calibrate on sample inputs, and write int8 QDQ ONNX"};
    Options& options = usage.options;
    options.required("--samples", "PATH", "A folder of .npy, .npz or image files, each one run; or one file",
                     store_in(samples_));
    options.required("-o,--output", "FILE", "The file to write", store_in(path_));
    options.optional("--method", "NAME", "minmax, the default, percentile, entropy or mse",
                     store_in(options_.method));
    options.optional("--percentile", "PERCENT", "For --method percentile; 99.999 by default",
                     [this](const std::string& value) { percentile_ = parse_real(value); });
    options.repeated("--exclude", "NODE", "Keep a node in float32, or all that match a pattern",
                     append_to(options_.exclude));
    options.flag("--reduce-range", "7-bit weights, for runtimes that saturate without VNNI",
                 [this] { options_.reduce_range = true; });
    options.optional("--layer-samples", "N", "Samples that measure each layer's error; 4 by default",
                     [this](const std::string& value) { options_.layer_samples = parse_integer(value, 0); });
    options.optional("--allow-error", "ERROR", "Fail if an output is further off than this; 50% by default",
                     [this](const std::string& value) { options_.allow_error = parse_fraction(value); });
    options.flag("--keep-outliers", "Calibrate even on samples whose ranges spoil the others",
                 [this] { options_.keep_outliers = true; });
    budget_.declare(options);
    declare_threads(options, options_.threads);
    declare_image_options(options, images_);
    destination_.declare(options);
    model_.declare_source(options);
    return usage;
  }

  Report run() override {
    if (percentile_ && options_.method != "percentile") refuse("--percentile needs --method percentile");
    destination_.check(path_);
    budget_.check(destination_, path_);
    options_.max_error = budget_.max_error();
    options_.percentile = percentile_.value_or(options_.percentile);
    options_.dims = model_.dims();
    options_.progress = show_progress;
    const Network network = parse(model_.source());
    const std::vector<Sample> samples = find_samples(network, samples_, images_);
    const Quantization result = quantize(network, samples, options_);
    result.network.save(path_, destination_.may_overwrite());

    std::vector<Json> outputs;
    for (const auto& [name, error, worst] : result.outputs) {
      const Json sample = Json::object({{"sample", worst.sample}, {"error", worst.error}});
      outputs.push_back(Json::object({{"name", name}, {"error", error}, {"worst", sample}}));
    }
    std::vector<Json> layers;
    for (const auto& [name, op, error] : result.layers) {
      layers.push_back(Json::object({{"name", name}, {"op", op}, {"error", error}}));
    }
    const std::string method = options_.max_error ? "a search" : options_.method;
    Report report{
        fmt::format("wrote {}, calibrated by {} on {}\n\n{}", printable(path_), method,
                    counted(samples.size() - result.left_out.size(), "sample"), errors_text(result)),
        Json::object({{"file", path_},
                      {"method", options_.max_error ? "search" : method},
                      {"samples", samples.size()},
                      {"left_out", result.left_out},
                      {"outputs", outputs},
                      {"layers", layers}})};
    if (result.precision_report) budget_.tell_of(*result.precision_report, destination_, report);
    return report;
  }

 private:
  ModelSettings model_;
  Destination destination_;
  BudgetSettings budget_;
  std::string samples_;
  std::string path_;
  ImageOptions images_;
  QuantizeOptions options_;
  std::optional<double> percentile_;
};

}  // namespace

std::unique_ptr<Command> quantize_command() {
  return std::make_unique<Quantize>();
}

}  // namespace planish::cli
