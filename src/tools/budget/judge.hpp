// Measures an engine's error and time on samples.
#pragma once

#include <span>

#include "planish/quantize.hpp"

namespace planish::budget {

struct Verdict {
  /// Whether other samples like these are likely to stay within the budget, too. The quarter more that is
  /// aimed for is left for data that differs from them.
  bool is_within(double max_error) const { return upper_bound <= max_error; }

  /// These four are for the worst output, or by the metric.
  double error = 0;
  /// Of the mean over all such samples. It is four standard errors above `error`, and not the usual two,
  /// since samples are seldom independent: think of the frames of one video.
  double upper_bound = 0;
  std::string output{};
  SampleError worst{};
  /// By the default measure; empty with a metric.
  std::vector<OutputError> outputs{};
};

/// Holds the samples, and their outputs in fp32.
class Judge {
 public:
  /// `metric` may be empty.
  Judge(Context& fp32, std::span<const Sample> samples, Metric metric);

  /// A run that fails where fp32 does not has an infinite error.
  Verdict operator()(Context& context) const;

  /// The inputs of the smallest, the median and the largest sample, as far as their sizes differ.
  std::vector<const std::vector<Input>*> typical_inputs() const;

 private:
  struct Case {
    std::string name;
    std::vector<Input> inputs;
    Outputs expected;
    double own_score = 0;
  };

  Verdict summary(std::string output, const std::vector<double>& errors) const;

  Metric metric_;
  std::vector<Case> cases_;
};

}  // namespace planish::budget
