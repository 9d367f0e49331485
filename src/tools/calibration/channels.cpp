#include "tools/calibration/channels.hpp"

#include <algorithm>
#include <cmath>

#include "base/shape.hpp"

namespace planish {
namespace {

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
  for (std::span<const float> rest = tensor.values<float>(); !rest.empty();
       count_ += static_cast<double>(inner)) {
    for (Channel& channel : channels_) {
      Channel own = channel;
      for (const float value : rest.first(inner))
        own = {own.sum + value, own.squares + double{value} * value};
      channel = own;
      rest = rest.subspan(inner);
    }
  }
}

bool ChannelStatistics::is_usable() const {
  return !is_uneven_ &&
         std::ranges::all_of(channels_, [](const Channel& each) { return std::isfinite(each.sum); });
}

std::vector<double> ChannelStatistics::means() const {
  std::vector<double> means;
  if (!is_usable()) return means;
  for (const Channel& channel : channels_) means.push_back(to_three_digits(channel.sum / count_));
  return means;
}

std::vector<double> ChannelStatistics::spreads() const {
  std::vector<double> spreads;
  if (!is_usable()) return spreads;
  for (const auto& [sum, squares] : channels_) {
    const double mean = sum / count_;
    spreads.push_back(to_three_digits(std::sqrt(std::max(0.0, squares / count_ - mean * mean))));
  }
  return spreads;
}

}  // namespace planish
