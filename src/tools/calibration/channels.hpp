#pragma once

#include <vector>

#include "planish/precision.hpp"
#include "planish/tensor.hpp"

namespace planish {

/// Of each channel of a layer's input, over many runs.
class ChannelStatistics {
 public:
  /// For float32. `axis` is that of the channels.
  void add(const Tensor& tensor, int64_t axis);

  /// With no format. It is empty if the tensors differed in their channels, or were not finite. Its numbers
  /// have three digits, which keeps an engine's options short.
  LayerPlan plan() const;

 private:
  struct Channel {
    double sum = 0, squares = 0;
    float low = 0, high = 0;
  };

  /// Between neighbours along the last axis; 0 if that is the axis of the channels.
  double correlation(double variance) const;

  std::vector<Channel> channels_;
  double count_ = 0;
  /// Of the largest image.
  size_t pixels_ = 0;
  /// Of the differences between neighbours, in all channels.
  double squared_steps_ = 0, step_count_ = 0;
  bool is_uneven_ = false;
};

}  // namespace planish
