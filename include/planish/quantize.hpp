// Calibration: from a float32 model and sample inputs to an int8 model in standard QDQ ONNX.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "planish/engine.hpp"
#include "planish/inputs.hpp"

namespace planish {

/// One sample for each .npy, .npz and image file in a folder and those below it, in the order of their paths;
/// or for the one file that `path` is. Finding none is `invalid_input`.
std::vector<Sample> find_samples(const Network& network, const std::string& path,
                                 const ImageOptions& images = {});

struct QuantizeOptions {
  /// How the range of each tensor is chosen. "minmax" keeps all that the samples reach; "percentile" cuts off
  /// the rarest values; "entropy" cuts where the least information is lost, and "mse" where the squared error
  /// is least.
  std::string method = "minmax";
  /// The share of values, in percent, that "percentile" keeps inside each end of the range.
  double percentile = 99.999;
  /// Nodes that stay in float32, by name or by a pattern such as "/head/*". One without a name goes by that
  /// of its first output.
  std::vector<std::string> exclude{};
  /// Weights of 7 bits, for runtimes whose sums saturate on x86 without VNNI. Planish's never do.
  bool reduce_range = false;
  /// How many of the samples measure each layer's error, at one run for each layer and sample.
  size_t layer_samples = 4;
  /// Sizes for symbolic dimensions, which the result then has.
  std::map<std::string, int64_t> dims{};
  /// 0: the cores available.
  size_t threads = 0;
  /// The stages are "ranges", "histograms", "outputs", "layers" and "done".
  ProgressCallback progress{};
  /// The largest `OutputError::error` that a result may have. Above it, `quantize` throws `run_failed`.
  double allow_error = 0.5;
  /// Calibrates on every sample, even on a few whose ranges are so wide that they spoil the others.
  bool keep_outliers = false;
  /// Searches for the layers and ranges that give the fastest model within this error, as a build does.
  std::optional<double> max_error{};
  Metric metric{};
};

/// How far an output is from the float32 model's.
struct OutputError {
  std::string name{};
  /// The root mean square of the samples' errors for floats, and otherwise their mean.
  double error = 0;
  SampleError worst{};
};

struct LayerError {
  /// For `QuantizeOptions::exclude`.
  std::string name{};
  std::string op{};
  /// That of the worst output, when this layer alone is quantised.
  double error = 0;
};

struct Quantization {
  Network network;
  std::vector<OutputError> outputs{};
  /// The worst first; empty if `layer_samples` is 0.
  std::vector<LayerError> layers{};
  /// The names of outlying samples, which took no part in the ranges or the errors. Each is logged as a
  /// warning.
  std::vector<std::string> left_out{};
  /// With `max_error`. `layers` is then empty.
  std::optional<PrecisionReport> precision_report{};
};

/// Gives convolutions and products with constant weights uint8 inputs and int8 weights, and keeps the values
/// between them in uint8. The network's inputs and outputs stay as they are.
Quantization quantize(const Network& network, const std::vector<Sample>& samples,
                      const QuantizeOptions& options = {});

}  // namespace planish
