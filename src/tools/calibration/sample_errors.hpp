#pragma once

#include <vector>

#include "planish/value.hpp"

namespace planish {

/// How far one output is from what it should be in each of several runs, by the rule of `OutputError`.
class SampleErrors {
 public:
  void add(const Value& actual, const Value& expected);
  /// For a result that cannot be compared at all.
  void add_unlike() { samples_.push_back({.is_unlike = true}); }

  /// Whether a shape has differed, so that elements could not be paired.
  bool has_unlike() const;
  /// In the order in which they were added.
  std::vector<double> each() const;
  /// The same, but each over its own size however small that is.
  std::vector<double> each_alone() const { return each_above(0); }
  double overall() const;
  double median() const;

 private:
  /// Sums of squares for floats, and otherwise counts.
  struct Sums {
    double difference = 0;
    double size = 0;
    double count = 0;

    void add(double actual, double expected);
  };

  struct Measure {
    Sums whole{};
    /// Elements among values far smaller than the tensor's largest, whose errors the whole would drown.
    Sums small{};
    bool is_unlike = false;
  };

  std::vector<double> each_above(double least_mean_square) const;
  void measure(const Value& actual, const Value& expected, Measure& sample);

  std::vector<Measure> samples_;
  bool has_floats_ = false;
};

}  // namespace planish
