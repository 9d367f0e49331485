// Precision layer by layer: what a search for the fastest engine within an error budget takes and gives.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "planish/context.hpp"

namespace planish {

/// The inputs of one run.
struct Sample {
  /// What errors call it.
  std::string name{};
  /// Called several times, on the caller's thread, so that samples need not all be in memory.
  std::function<std::vector<Input>()> read{};
};

struct SampleError {
  std::string sample{};
  /// For floats, the root mean square of the difference over that of the output; or that of the output's
  /// small values alone, such as scores beside boxes, if it is more. For other tensors, the share of elements
  /// that differ. Infinite if a shape differs or a finite value stops being so.
  double error = 0;
};

/// Scores one sample's outputs against those in fp32. The sample's error is the distance of that score from
/// the score of the fp32 outputs themselves, so both a loss and a rate of agreement will do.
using Metric = std::function<double(const Outputs& actual, const Outputs& expected)>;

/// How one layer is computed.
struct LayerPlan {
  /// "fp32", "int16", "fp16", "bf16", "int8-weights", "int8", "int8-fixed" or "int4-weights".
  std::string format = "fp32";
  /// Of each channel of the layer's input, which let int8 round it more finely. They may be empty.
  std::vector<double> means{};
  std::vector<double> spreads{};
  /// The extremes, where they are reliable.
  std::vector<double> lows{}, highs{};
  /// Between neighbouring pixels of a convolution's input. It lets the rounding errors of int8 weights
  /// cancel.
  double correlation = 0;

  bool operator==(const LayerPlan&) const = default;
};

/// What a search chose, and what it measured. Times are those of the machine that searched.
struct PrecisionReport {
  struct Layer {
    std::string name{};
    std::string op{};
    std::string format{};
    /// An estimate of the error that it would cause alone, by the default measure.
    double error = 0;
    double fp32_seconds = 0;
    double seconds = 0;
  };

  /// An engine that was built and judged on the way.
  struct Trial {
    double error = 0;
    double speedup = 1;
  };

  double speedup() const { return fp32_seconds / seconds; }

  double max_error = 0;
  /// The mean over the judged samples, for the worst output or by the metric.
  double error = 0;
  /// Empty with a metric.
  std::string output{};
  SampleError worst{};
  /// Of one run.
  double fp32_seconds = 0;
  double seconds = 0;
  size_t calibration_samples = 0;
  size_t judged_samples = 0;
  double search_seconds = 0;
  /// In the order in which they run.
  std::vector<Layer> layers{};
  std::vector<Trial> trials{};
};

}  // namespace planish
