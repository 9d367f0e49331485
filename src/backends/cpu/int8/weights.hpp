#pragma once

#include <optional>

#include "backends/cpu/weight_store.hpp"

namespace planish::cpu {

/// The weights of one 8-bit layer, as int8 with a zero point for each column.
class IntegerWeights {
 public:
  /// `weights` are Conv's, or [columns, depth]. `zero_points` are one or one per column, and may be null.
  IntegerWeights(const Tensor& weights, const Tensor* zero_points);

  bool has_zero_points() const;
  /// The most that a column's sum can be in size, whatever the data and its zero point.
  int64_t largest_sum() const { return largest_sum_; }
  bool suits_winograd(int64_t tile_size) const;

  /// As `OutputStage` takes them. `bias` may be null.
  Tensor terms(const Tensor* bias) const;

  /// Panels of int8 for each group, and then a panel of ones if there are zero points.
  Tensor direct(WeightStore& store, int64_t groups) const;
  /// Clips those panels in place and returns the outliers: see `kMaxClippedPair`. Does nothing if there would
  /// be so many that widening to int16 is quicker.
  std::optional<Tensor> clip(Tensor& panels, int64_t groups) const;
  /// These two subtract the zero points. They give floats as [taps, channels], and panels of int16.
  Tensor depthwise(WeightStore& store) const;
  Tensor winograd(WeightStore& store, int64_t tile_size) const;

 private:
  int64_t columns_, channels_, taps_;
  std::vector<int8_t> values_;
  std::vector<int32_t> zero_points_, column_sums_;
  int64_t largest_sum_ = 0;
  int32_t largest_weight_ = 0;
};

}  // namespace planish::cpu
