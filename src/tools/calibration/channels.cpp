#include "tools/calibration/channels.hpp"

#include <algorithm>
#include <cmath>

#include "base/shape.hpp"

namespace planish {
namespace {

// The channels of smaller images detect rare features, so a few samples say little about their extremes.
constexpr size_t kMinPixels = 128;

double to_three_digits(double value) {
  if (std::abs(value) < 1e-15) return 0;
  const double power = std::floor(std::log10(std::abs(value))) - 2, unit = std::pow(10, std::abs(power));
  return power < 0 ? std::round(value * unit) / unit : std::round(value / unit) * unit;
}

}  // namespace

void ChannelStatistics::add(const Tensor& tensor, int64_t axis) {
  if (tensor.size() == 0) return;
  is_uneven_ = is_uneven_ || (count_ > 0 && std::ssize(channels_) != tensor.dim(axis));
  channels_.resize(tensor.dim(axis));
  const size_t inner = product(tensor.shape(), normalise_axis(axis, tensor.rank()) + 1, tensor.rank());
  pixels_ = std::max(pixels_, inner);
  for (std::span<const float> rest = tensor.values<float>(); !rest.empty();
       count_ += static_cast<double>(inner)) {
    for (Channel& channel : channels_) {
      Channel own = channel;
      for (const float value : rest.first(inner))
        own = {own.sum + value, own.squares + double{value} * value, std::min(own.low, value),
               std::max(own.high, value)};
      channel = own;
      rest = rest.subspan(inner);
    }
  }
  const int64_t width = inner > 1 ? tensor.dim(-1) : 1;
  for (int64_t start = 0; width > 1 && start < tensor.size(); start += width) {
    const float* const row = tensor.data<float>() + start;
    float squares = 0;
    for (int64_t i = 1; i < width; ++i) squares += (row[i] - row[i - 1]) * (row[i] - row[i - 1]);
    squared_steps_ += squares, step_count_ += static_cast<double>(width - 1);
  }
}

LayerPlan ChannelStatistics::plan() const {
  LayerPlan plan;
  if (is_uneven_ ||
      !std::ranges::all_of(channels_, [](const Channel& each) { return std::isfinite(each.sum); }))
    return plan;
  double mean_variance = 0;
  for (const auto& [sum, squares, low, high] : channels_) {
    const double mean = sum / count_, variance = std::max(0.0, squares / count_ - mean * mean);
    mean_variance += variance / static_cast<double>(channels_.size());
    plan.means.push_back(to_three_digits(mean));
    plan.spreads.push_back(to_three_digits(std::sqrt(variance)));
    if (pixels_ < kMinPixels) continue;
    plan.lows.push_back(to_three_digits(low));
    plan.highs.push_back(to_three_digits(high));
  }
  plan.correlation = correlation(mean_variance);
  return plan;
}

double ChannelStatistics::correlation(double variance) const {
  const double measured = 1 - squared_steps_ / step_count_ / (2 * variance);
  // Other axes, and other data, may be less smooth, and too much compensation does more harm than too little.
  constexpr double kTrusted = 0.9;
  return measured > 0 ? to_three_digits(kTrusted * measured) : 0;
}

}  // namespace planish
