// Calibration: runs the samples to find ranges, and runs them again to tell what rounding has cost.
#include "planish/quantize.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/names.hpp"
#include "formats/onnx/opsets.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/quantisation/equalisation.hpp"
#include "passes/quantisation/planned.hpp"
#include "runtime/names.hpp"
#include "tools/budget/search.hpp"
#include "tools/calibration/channels.hpp"
#include "tools/calibration/outliers.hpp"
#include "tools/calibration/sample_errors.hpp"
#include "tools/calibration/sample_reading.hpp"
#include "tools/calibration/verdict.hpp"

namespace planish {
namespace {

// The one that came with `qdq::kOpset`.
constexpr int64_t kMinIrVersion = 7;

// Outliers are left out only if most samples are further off than this with them, and half as far without.
constexpr double kHarmlessError = 0.05;

void check_request(const std::vector<Sample>& samples, const QuantizeOptions& options) {
  if (options.method != "minmax" && options.method != "percentile" && options.method != "entropy" &&
      options.method != "mse") {
    fail(ErrorCode::invalid_option, "the method is minmax, percentile, entropy or mse, not \"{}\"",
         options.method);
  }
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    fail(ErrorCode::invalid_option, "the percentile must be above 50 and at most 100, not {}",
         options.percentile);
  }
  if (!(options.allow_error >= 0))
    fail(ErrorCode::invalid_option, "the error that is allowed must be 0 or more, not {}",
         options.allow_error);
  if (options.max_error && options.method != "minmax")
    fail(ErrorCode::invalid_option, "with max_error, the search chooses the method");
  if (options.metric && !options.max_error) fail(ErrorCode::invalid_option, "a metric needs max_error");
  if (samples.empty()) fail(ErrorCode::invalid_input, "calibration needs at least one sample");
}

/// With a name for each node, by which the report can speak of it and `exclude` can find it.
Model with_named_nodes(Model model, const std::vector<std::string>& excluded) {
  name_nodes(model.graph);
  std::vector<std::string> names;
  for (const Node& node : model.graph.nodes) {
    if (is_any_of(node, {"DequantizeLinear", "DynamicQuantizeLinear", "com.microsoft::MatMulNBits"})) {
      throw Error({diagnose(node, ErrorCode::invalid_model, "the model is already quantised")});
    }
    if (node.origin) names.push_back(node.origin->name);
  }
  for (const std::string& pattern : excluded) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return matches_name(pattern, name); }))
      continue;
    fail(ErrorCode::invalid_option, "there is no node \"{}\" to exclude; the model has {}", pattern,
         quoted_list(names));
  }
  return model;
}

int weight_limit(const QuantizeOptions& options) {
  return options.reduce_range ? 63 : 127;
}

/// The model as the result will declare it.
Model starting_model(const Network& network, const QuantizeOptions& options) {
  Model model = with_named_nodes(network.impl().model, options.exclude);
  std::vector<TensorInfo> inputs = network.inputs();
  std::vector<TensorInfo> outputs = network.outputs();
  fix_dims(options.dims, inputs, outputs);
  for (ValueInfo& value : model.graph.values) {
    if (!value.fact.shape) continue;
    for (Dim& dim : *value.fact.shape) {
      const auto fixed = options.dims.find(std::string(dim.symbol_name().value_or("")));
      if (fixed != options.dims.end()) dim = fixed->second;
    }
  }
  model.ir_version = std::max(model.ir_version, kMinIrVersion);
  model.opsets[""] = std::max(model.opsets[""], qdq::kOpset);
  return model;
}

std::shared_ptr<const Graph> prepared_graph(const Model& model) {
  const auto graph = std::make_shared<Graph>(*normalised(make_network(model), {}).graph);
  qdq::prepare(*graph);
  // A node that cannot be written is better met before the samples are run than after.
  onnx::with_normalised_graph(model, *graph);
  return graph;
}

/// What one set of samples gives.
struct Calibrated {
  std::vector<Sample> samples;
  /// Of each observed value in each sample.
  std::vector<std::vector<qdq::Range>> ranges;
  qdq::Rounding rounding;
  Network network;
  /// For each output.
  std::vector<SampleErrors> errors;
  std::vector<std::string> left_out{};

  std::vector<OutputError> output_errors() const {
    std::vector<OutputError> outputs;
    for (size_t i = 0; i < errors.size(); ++i) {
      const std::vector<double> each = errors[i].each();
      const auto worst = std::ranges::max_element(each);
      outputs.push_back(
          {network.outputs()[i].name, errors[i].overall(), {samples[worst - each.begin()].name, *worst}});
    }
    return outputs;
  }
};

class Calibration {
 public:
  Calibration(const Network& network, const std::vector<Sample>& samples, const QuantizeOptions& options)
      : samples_(samples),
        options_(options),
        model_(starting_model(network, options)),
        graph_(prepared_graph(model_)),
        scheme_(*graph_, [&](const qdq::Unit& unit) { return !unit.is_named_by(options.exclude); }),
        layer_samples_(std::min(options.layer_samples, samples.size())) {
    std::ranges::copy_if(scheme_.units(), std::back_inserter(rounding_units_),
                         [](const qdq::Unit& unit) { return unit.kind != qdq::Unit::Kind::movement; });
    if (rounding_units_.empty()) {
      fail(ErrorCode::invalid_model,
           "there is nothing to quantise: no Conv, Gemm or MatMul with constant float32 weights{}",
           options.exclude.empty() ? "" : " is left");
    }
    total_runs_ =
        samples.size() * (options.method == "minmax" ? 2 : 3) + layer_samples_ * rounding_units_.size();
  }

  Quantization run() {
    Calibrated calibrated = calibrated_on(samples_);
    if (!options_.keep_outliers) calibrated = without_outliers(std::move(calibrated));
    Quantization result{calibrated.network, calibrated.output_errors(), {}, calibrated.left_out};
    if (layer_samples_ > 0) result.layers = measure_layers(calibrated.samples, calibrated.rounding);
    check_not_ruined(result, *graph_, calibrated.errors, options_);
    report(options_.progress, "done", 1);
    return result;
  }

 private:
  Calibrated calibrated_on(const std::vector<Sample>& samples) {
    std::vector<std::vector<qdq::Range>> ranges;
    qdq::Rounding rounding = choose_rounding(samples, ranges);
    // Reading it back proves that it can be written, and gives the network that a user of the file will have.
    const Network network = network_from_blobs(source_blobs(
        make_network(onnx::with_normalised_graph(model_, qdq::quantised_graph(scheme_, rounding)))));
    return {samples, std::move(ranges), std::move(rounding), network, measure_outputs(samples, network)};
  }

  /// Inputs like those that are left out will be clipped, so it is done only where the others plainly gain.
  Calibrated without_outliers(Calibrated whole) {
    const auto is_harmed = [](const SampleErrors& errors) { return errors.median() > kHarmlessError; };
    const std::vector<qdq::Outlier> outliers = qdq::find_outliers(whole.ranges);
    if (outliers.empty() || std::ranges::none_of(whole.errors, is_harmed)) return whole;

    std::vector<Sample> others;
    for (size_t i = 0; i < whole.samples.size(); ++i) {
      if (std::ranges::count(outliers, i, &qdq::Outlier::sample) == 0) others.push_back(whole.samples[i]);
    }
    is_repeating_ = true;
    Calibrated trimmed = calibrated_on(others);
    is_repeating_ = false;
    const auto gains_little = [&](const SampleErrors& before, const SampleErrors& after) {
      return !is_harmed(before) || after.median() >= before.median() / 2;
    };
    if (std::ranges::equal(whole.errors, trimmed.errors, gains_little)) return whole;

    for (const qdq::Outlier& outlier : outliers) {
      trimmed.left_out.push_back(whole.samples[outlier.sample].name);
      log_message(
          Severity::warning,
          "{} is left out: its range in \"{}\" is {:.0f} times that of other samples, and would spoil them. "
          "The int8 model clips such values",
          trimmed.left_out.back(), observed_name(outlier.tensor), outlier.excess);
    }
    return trimmed;
  }

  const std::string& observed_name(size_t i) const { return graph_->values[scheme_.observed()[i]].name; }

  Context context_for(const Network& network) const {
    // Every observed value is held at once, and the cap is meant for models, not for this.
    return build(network, {.workspace = PTRDIFF_MAX}).context({.threads = options_.threads, .seed = 0});
  }

  /// For one of the scheme's graphs, which takes the model's inputs and perhaps others after them.
  Context context_for(Graph graph) const {
    UniqueNames names;
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      ValueInfo& input = graph.values[graph.inputs[i]];
      if (i < model_.graph.inputs.size()) input = model_.graph.values[model_.graph.inputs[i]];
      input.name = names.claim(input.name.empty() ? "noise" : input.name);
    }
    return context_for(make_network({.graph = std::move(graph)}));
  }

  void count_run(std::string_view stage) {
    report(options_.progress, stage, static_cast<double>(runs_) / static_cast<double>(total_runs_));
    if (!is_repeating_) ++runs_;
  }

  void for_each_sample(const std::vector<Sample>& samples, std::string_view stage,
                       FunctionRef<void(const std::vector<Input>&)> use) {
    for (const Sample& sample : samples) {
      count_run(stage);
      with_sample(sample, use);
    }
  }

  qdq::Rounding choose_rounding(const std::vector<Sample>& samples,
                                std::vector<std::vector<qdq::Range>>& sample_ranges) {
    qdq::Rounding rounding{.weight_limit = weight_limit(options_)};
    std::map<const Node*, ChannelStatistics> channels;
    Context observer = context_for(qdq::observing_graph(scheme_));
    std::vector<qdq::Range> ranges(scheme_.observed().size());
    for_each_sample(samples, "ranges", [&](const std::vector<Input>& inputs) {
      const Outputs values = observer.run(inputs);
      std::vector<qdq::Range>& own = sample_ranges.emplace_back(ranges.size());
      for (size_t i = 0; i < ranges.size(); ++i) {
        if (!own[i].include(values[i].values<float>()))
          fail(ErrorCode::invalid_input, "\"{}\" holds NaN or an infinity, which int8 cannot",
               observed_name(i));
        ranges[i] = {std::min(ranges[i].low, own[i].low), std::max(ranges[i].high, own[i].high)};
      }
      size_t position = ranges.size();
      for (const qdq::Unit& unit : scheme_.units()) {
        const Tensor& input = values[position++];
        if (unit.kind == qdq::Unit::Kind::layer)
          channels[unit.node].add(input, unit.node->is("MatMul") ? -1 : 1);
      }
    });
    for (const auto& [node, statistics] : channels) rounding.inputs[node] = statistics.plan();
    if (options_.method != "minmax") narrow(samples, observer, ranges);
    rounding.grids = scheme_.grids(ranges);
    qdq::equalise(scheme_, rounding);
    return rounding;
  }

  void narrow(const std::vector<Sample>& samples, Context& observer, std::vector<qdq::Range>& ranges) {
    std::map<size_t, qdq::Histogram> histograms;
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (ranges[i].low < ranges[i].high) histograms.emplace(i, ranges[i]);
    }
    for_each_sample(samples, "histograms", [&](const std::vector<Input>& inputs) {
      const Outputs values = observer.run(inputs);
      for (auto& [i, histogram] : histograms) histogram.add(values[i].values<float>());
    });
    for (const auto& [i, histogram] : histograms) {
      ranges[i] = options_.method == "entropy" ? histogram.least_divergent()
                  : options_.method == "mse"   ? histogram.least_squared_error()
                                               : histogram.percentile(options_.percentile);
    }
  }

  std::vector<SampleErrors> measure_outputs(const std::vector<Sample>& samples, const Network& quantised) {
    Context before = context_for(make_network(model_));
    Context after = context_for(quantised);
    std::vector<SampleErrors> deviations(quantised.outputs().size());
    for_each_sample(samples, "outputs", [&](const std::vector<Input>& inputs) {
      add_deviations(deviations, after.run(inputs), before.run(inputs));
    });
    return deviations;
  }

  /// A layer's own error says little, since later layers may damp or amplify it. So each layer's noise is
  /// added to the float model in turn, which needs two builds in all rather than one for each layer.
  std::vector<LayerError> measure_layers(const std::vector<Sample>& samples, const qdq::Rounding& rounding) {
    Context source = context_for(qdq::noise_graph(scheme_, rounding, rounding_units_));
    Context disturbed = context_for(qdq::disturbed_graph(scheme_, rounding_units_));
    std::vector deviations(rounding_units_.size(), std::vector<SampleErrors>(graph_->outputs.size()));
    for (size_t n = 0; n < layer_samples_; ++n) {
      with_sample(samples[n * samples.size() / layer_samples_], [&](std::vector<Input>& inputs) {
        const Outputs noises = source.run(inputs);
        const size_t first_noise = inputs.size();
        for (size_t i = 0; i < noises.size(); ++i) {
          inputs.emplace_back(disturbed.engine().inputs()[graph_->inputs.size() + i].name,
                              Value(Tensor::zeros(DType::float32, noises[i].shape())));
        }
        const Outputs expected = disturbed.run(inputs);
        for (size_t i = 0; i < noises.size(); ++i) {
          count_run("layers");
          const Value silence = std::exchange(inputs[first_noise + i].value, noises.value(i));
          add_disturbed_run(deviations[i], disturbed, inputs, expected);
          inputs[first_noise + i].value = silence;
        }
      });
    }
    std::vector<LayerError> errors;
    for (size_t i = 0; i < deviations.size(); ++i) {
      const Origin& origin = *rounding_units_[i].node->origin;
      errors.push_back(
          {origin.name, origin.op, std::ranges::max(deviations[i], {}, &SampleErrors::overall).overall()});
    }
    std::ranges::stable_sort(errors, std::ranges::greater(), &LayerError::error);
    return errors;
  }

  static void add_deviations(std::vector<SampleErrors>& deviations, const Outputs& actual,
                             const Outputs& expected) {
    for (size_t i = 0; i < deviations.size(); ++i) deviations[i].add(actual.value(i), expected.value(i));
  }

  static void add_disturbed_run(std::vector<SampleErrors>& deviations, Context& context,
                                const std::vector<Input>& inputs, const Outputs& expected) {
    try {
      add_deviations(deviations, context.run(inputs), expected);
    } catch (const Error& error) {
      // In a detector the noise can change how many boxes reach a later layer, whose own noise then does not
      // fit.
      if (error.code() != ErrorCode::invalid_node && error.code() != ErrorCode::invalid_input) throw;
      deviations.front().add_unlike();
    }
  }

  const std::vector<Sample>& samples_;
  const QuantizeOptions& options_;
  Model model_;
  std::shared_ptr<const Graph> graph_;
  qdq::Scheme scheme_;
  /// Those that add an error of their own.
  std::vector<qdq::Unit> rounding_units_;
  size_t layer_samples_;
  size_t total_runs_ = 0;
  size_t runs_ = 0;
  /// A second calibration is no part of `total_runs_`, so progress stands still during it.
  bool is_repeating_ = false;
};

Quantization quantize_within_budget(const Network& network, const std::vector<Sample>& samples,
                                    const QuantizeOptions& options) {
  const Model model = starting_model(network, options);
  const Network source = make_network(model);
  const auto written = [&](const BuildOptions& plan) {
    if (!PrecisionPlan::of(plan).uses(Precision::int8_fixed)) return Network(source);
    return make_network(onnx::with_normalised_graph(
        model, with_fixed_scales(*normalised(source, plan).graph, plan, weight_limit(options))));
  };
  const budget::Found found = budget::search(source,
                                             {.workspace = PTRDIFF_MAX,
                                              .progress = options.progress,
                                              .keep_fp32 = options.exclude,
                                              .samples = samples,
                                              .max_error = options.max_error,
                                              .metric = options.metric},
                                             {.threads = options.threads, .as_qdq = written});
  report(options.progress, "done", 1);
  return {network_from_blobs(source_blobs(written(found.options))), found.outputs, {}, {}, found.report};
}

}  // namespace

Quantization quantize(const Network& network, const std::vector<Sample>& samples,
                      const QuantizeOptions& options) {
  check_request(samples, options);
  return checking_memory([&] {
    const Overridden given(network, samples);
    Quantization result = options.max_error ? quantize_within_budget(given.network, given.samples, options)
                                            : Calibration(given.network, given.samples, options).run();
    result.network = given.with_defaults(result.network);
    return result;
  });
}

}  // namespace planish
