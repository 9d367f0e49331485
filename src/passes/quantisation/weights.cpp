#include "passes/quantisation/weights.hpp"

#include <algorithm>
#include <cmath>

#include "passes/quantisation/compensation.hpp"

namespace planish::qdq {
namespace {

// Half of int32, which leaves the other half for the products.
constexpr double kLargestBias = 1 << 30;

/// Calls `visit(index, output channel, input channel)` for each weight.
template <class Visit>
void for_each_weight(const Node& node, const Shape& shape, const Visit& visit) {
  const bool is_conv = node.is("Conv");
  const int64_t taps = product(shape, 2, shape.size());
  const int64_t group_size = std::max<int64_t>(shape[0] / node.attrs.get_int("group", 1), 1);
  size_t index = 0;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const size_t output = is_conv ? row : column;
      const size_t input = is_conv ? row / group_size * shape[1] + column : row;
      for (int64_t tap = 0; tap < taps; ++tap) visit(index++, output, input);
    }
  }
}

}  // namespace

IntegerLayer::IntegerLayer(const Node& node, const Tensor& float_weights, const Tensor& float_bias,
                           const Surroundings& input, int limit)
    : axis(node.is("Conv") ? 0 : 1),
      weights(DType::int8, float_weights.shape()),
      scales(weights.shape()[axis]),
      bias(scales.size()) {
  if (float_bias) std::ranges::copy(float_bias.values<float>(), bias.begin());
  // Where training has all but switched a channel off, its bias would overflow at the weights' own scale.
  std::ranges::transform(bias, scales.begin(), [&](float term) {
    return std::max(kMinScale, static_cast<float>(std::abs(term) / kLargestBias / input.scale));
  });
  const auto gain_of = [](std::span<const float> gains, size_t channel) {
    return channel < gains.size() ? gains[channel] : 1;
  };
  std::vector<float> floats(weights.size());
  const auto* const given = float_weights.data<float>();
  for_each_weight(node, weights.shape(), [&](size_t i, size_t channel, size_t input_channel) {
    floats[i] = given[i] / gain_of(input.gains, input_channel);
    scales[channel] = std::max(scales[channel], std::abs(floats[i]) / static_cast<float>(limit));
  });

  std::vector<float> levels(weights.size());
  for_each_weight(node, weights.shape(),
                  [&](size_t i, size_t channel, size_t) { levels[i] = floats[i] / scales[channel]; });
  const Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  // An output of a transposed convolution takes only the taps of one phase.
  const int64_t phases = node.is("ConvTranspose") ? element_count(node.attrs.get_ints("strides")) : 1;
  const TapRounder rounder(kernel, node.attrs.get_ints("dilations"),
                           phases > 1 ? 0 : input.statistics.correlation);
  rounder.round(levels, 1, static_cast<float>(limit));

  auto* integers = weights.data<int8_t>();
  const std::vector<double>& means = input.statistics.means;
  std::vector<double> shifts(bias.size());
  for_each_weight(node, weights.shape(), [&](size_t i, size_t channel, size_t input_channel) {
    const float level = levels[i];
    integers[i] = static_cast<int8_t>(level);
    if (input_channel < means.size())
      shifts[channel] +=
          (level * scales[channel] - floats[i]) * means[input_channel] * gain_of(input.gains, input_channel);
  });
  for (size_t channel = 0; channel < bias.size(); ++channel) {
    bias[channel] -= static_cast<float>(shifts[channel] / static_cast<double>(phases));
    bias[channel] *= gain_of(input.result_gains, channel);
    scales[channel] *= gain_of(input.result_gains, channel);
    bias_scales.push_back(scales[channel] * input.scale);
    integer_bias.push_back(static_cast<int32_t>(std::llrint(double{bias[channel]} / bias_scales.back())));
  }
}

}  // namespace planish::qdq
