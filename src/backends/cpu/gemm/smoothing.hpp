// Rounding a row to int8 loses the small channels beside a large one. So each channel is centred, and part of
// its size is moved into its weights, as in SmoothQuant (Xiao et al., 2022). In exact arithmetic the layer
// gives what it gave before. The weights of a convolution are also rounded here, by `TapRounder`.
#pragma once

#include "backends/cpu/operators.hpp"
#include "planish/precision.hpp"

namespace planish::cpu {

struct Smoothed {
  Tensor panels;
  /// Padded, and with what the means contribute.
  Tensor bias;
  /// The gain of each value of a row, and then the shift of each.
  Tensor terms;
};

/// For float32 panels, and a bias that may be null. Nothing if the plan's statistics do not fit the layer.
std::optional<Smoothed> smoothed(const Tensor& panels, const Tensor* bias, int64_t columns,
                                 const LayerPlan& plan, const std::optional<Convolution>& convolution);

}  // namespace planish::cpu
