#pragma once

#include <vector>

#include "planish/tensor.hpp"

namespace planish {

/// Of each channel of a layer's input, over many runs.
class ChannelStatistics {
 public:
  /// For float32. `axis` is that of the channels.
  void add(const Tensor& tensor, int64_t axis);

  /// These are empty if nothing was added, or a value was not finite, or the number of channels has changed.
  /// They have three digits, which keeps an engine's options short.
  std::vector<double> means() const;
  /// The standard deviations.
  std::vector<double> spreads() const;

 private:
  struct Channel {
    double sum = 0, squares = 0;
  };

  bool is_usable() const;

  std::vector<Channel> channels_;
  double count_ = 0;
  bool is_uneven_ = false;
};

}  // namespace planish
