#include "backends/cpu/gemm/smoothing.hpp"

#include <cmath>
#include <numeric>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/kernels/rounded.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/weight_store.hpp"
#include "passes/quantisation/compensation.hpp"

namespace planish::cpu {
namespace {

/// Over their mean, and at least 1. A channel that was quiet in calibration may be loud on other data, so
/// none is amplified.
std::vector<double> relative_sizes(std::vector<double> sizes) {
  const double mean = std::accumulate(sizes.begin(), sizes.end(), 0.0) / static_cast<double>(sizes.size());
  for (double& size : sizes) size = mean > 0 && std::isfinite(mean) ? std::max(size / mean, 1.0) : 1;
  return sizes;
}

std::vector<double> weight_sizes(const Tensor& panels, size_t channels) {
  const int64_t depth = panels.dim(1);
  std::vector<float> squares(depth * kPanel);
  for (int64_t panel = 0; panel < panels.dim(0); ++panel)
    rounded_kernels().add_relative_squares(panels.data<float>() + panel * depth * kPanel, depth,
                                           squares.data());
  std::vector<double> sizes(channels);
  for (int64_t k = 0; k < depth; ++k) sizes[k % channels] += row_kernels().sum(&squares[k * kPanel], kPanel);
  for (double& size : sizes) size = std::sqrt(size);
  return sizes;
}

/// Leaves each weight on the level to which packing will round it.
void round_taps(Tensor& panels, const Window& window, double correlation) {
  constexpr float kLimit = 127;
  const qdq::TapRounder rounder(window.kernel, window.dilations, correlation);
  const int64_t depth = panels.dim(1);
  for (int64_t start = 0; start < panels.size(); start += depth * kPanel) {
    const std::span panel = panels.values<float>().subspan(start, depth * kPanel);
    std::array<float, kPanel> steps, gains;
    steps.fill(std::numeric_limits<float>::min());
    for (size_t i = 0; i < panel.size(); ++i)
      steps[i % kPanel] = std::max(steps[i % kPanel], std::abs(panel[i]) / kLimit);
    std::ranges::transform(steps, gains.begin(), [](float step) { return 1 / step; });
    row_kernels().scale_columns(panel.data(), gains.data(), panel.data(), depth, kPanel);
    rounder.round(panel, std::ssize(panel) / element_count(window.kernel), kLimit);
    row_kernels().scale_columns(panel.data(), steps.data(), panel.data(), depth, kPanel);
  }
}

}  // namespace

std::optional<Smoothed> smoothed(const Tensor& panels, const Tensor* bias, int64_t columns,
                                 const LayerPlan& plan, const std::optional<Convolution>& convolution) {
  const int64_t depth = panels.dim(1);
  const size_t channels = plan.spreads.size();
  if (channels == 0 || plan.means.size() != channels || depth % channels != 0) return std::nullopt;

  const std::vector<double> data = relative_sizes(plan.spreads);
  const std::vector<double> weights = relative_sizes(weight_sizes(panels, channels));
  Smoothed result{Tensor(DType::float32, panels.shape()), padded_bias(nullptr, columns),
                  Tensor(DType::float32, {2, depth})};
  float *const gains = result.terms.data<float>(), *const shifts = gains + depth;
  std::vector<float> means(depth), inverses(depth);
  for (int64_t k = 0; k < depth; ++k) {
    // This leaves the two sides equally uneven.
    gains[k] = static_cast<float>(std::sqrt(weights[k % channels] / data[k % channels]));
    inverses[k] = 1 / gains[k];
    means[k] = static_cast<float>(plan.means[k % channels]);
    shifts[k] = -means[k] * gains[k];
  }
  for (int64_t start = 0; start < panels.size(); start += depth * kPanel)
    row_kernels().scale_panel(panels.data<float>() + start, inverses.data(),
                              result.panels.data<float>() + start, depth);
  if (convolution && plan.correlation != 0) round_taps(result.panels, convolution->window, plan.correlation);
  gemm_kernels().multiply({.m = 1,
                           .n = columns,
                           .depth = depth,
                           .a = means.data(),
                           .b = panels.data<float>(),
                           .bias = bias != nullptr ? bias->data<float>() : nullptr,
                           .c = result.bias.data<float>()});
  return result;
}

}  // namespace planish::cpu
