#include "backends/cpu/int8/weights.hpp"

#include <bit>
#include <cstring>

#include "backends/cpu/conv/winograd_tiles.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "base/convert.hpp"

namespace planish::cpu {
namespace {

constexpr int64_t kMaxPoints = 6;
using Points = std::array<int32_t, kMaxPoints>;

/// Three taps at each of Winograd's points, with the fractions cleared.
Points at_points(int64_t tile_size, int32_t a, int32_t b, int32_t c) {
  if (tile_size == 2) return {2 * a, a + b + c, a - b + c, 2 * c};
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 12 * c};
}

/// Each group of `width` columns starts a panel.
int64_t place_of(int64_t column, int64_t width) {
  return column / width * round_up(width, kPanel) + column % width;
}

}  // namespace

IntegerWeights::IntegerWeights(const Tensor& weights, const Tensor* zero_points)
    : columns_(weights.dim(0)),
      channels_(weights.dim(1)),
      taps_(weights.size() / (columns_ * channels_)),
      values_(static_cast<size_t>(weights.size())) {
  const int shift = weights.dtype() == DType::uint8 ? 128 : 0;
  const Ints given = zero_points != nullptr ? to_ints(*zero_points) : Ints{0};
  const auto* from = static_cast<const uint8_t*>(weights.raw());
  int8_t* to = values_.data();
  for (int64_t column = 0; column < columns_; ++column) {
    const auto zero_point = static_cast<int32_t>(given[column % std::ssize(given)] - shift);
    int64_t sum = 0, magnitude = 0;
    int32_t largest = largest_weight_;
    for (int64_t i = channels_ * taps_; i > 0; --i) {
      const auto value = static_cast<int8_t>(*from++ - shift);
      *to++ = value;
      sum += value - zero_point;
      magnitude += std::abs(value - zero_point);
      largest = std::max(largest, std::abs(value - zero_point));
    }
    zero_points_.push_back(zero_point);
    column_sums_.push_back(static_cast<int32_t>(sum));
    largest_weight_ = largest;
    // The data spans at most 255 and includes zero, so the largest sum comes from the positive weights alone
    // or the negative ones alone.
    largest_sum_ = std::max(largest_sum_, 255 * (magnitude + std::abs(sum)) / 2);
  }
}

bool IntegerWeights::has_zero_points() const {
  return std::ranges::count(zero_points_, 0) != columns_;
}

bool IntegerWeights::suits_winograd(int64_t tile_size) const {
  const int32_t growth = tile_size == 2 ? 3 * 3 : 12 * 12;
  return largest_weight_ * growth <= INT16_MAX && largest_sum_ * exact_winograd_gain(tile_size) <= INT32_MAX;
}

Tensor IntegerWeights::terms(const Tensor* bias) const {
  const int64_t length = padded_bias_size(columns_);
  Tensor terms = Tensor::zeros(DType::int32, {OutputStage::kTermCount, length});
  const auto row = [&](OutputStage::Term term) { return terms.data<int32_t>() + term * length; };
  if (bias != nullptr)
    convert(bias->dtype(), bias->raw(), DType::int32, row(OutputStage::integer_bias), columns_);
  std::ranges::copy(column_sums_, row(OutputStage::column_sum));
  std::ranges::copy(zero_points_, row(OutputStage::weight_zero_point));
  return terms;
}

Tensor IntegerWeights::direct(WeightStore& store, int64_t groups) const {
  const int64_t width = columns_ / groups;
  const int64_t depth = channels_ * taps_;
  const int64_t rows = ceil_div(depth, kGroupBytes);
  const int64_t panels = groups * ceil_div(width, kPanel);
  Tensor packed = store.allocate({panels + (has_zero_points() ? 1 : 0), rows, kPanel}, DType::int32);
  std::memset(packed.raw(), 0, packed.byte_size());
  std::vector<int8_t> by_tap(static_cast<size_t>(rows * kGroupBytes));
  const auto put = [&](int64_t place) {
    int32_t* const out = packed.data<int32_t>() + place / kPanel * rows * kPanel + place % kPanel;
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(out + row * kPanel, &by_tap[row * kGroupBytes], kGroupBytes);
  };
  for (int64_t column = 0; column < columns_; ++column) {
    strided_copy(DType::int8, Ints{taps_, channels_}, &values_[column * depth], Ints{1, taps_}, by_tap.data(),
                 Ints{channels_, 1});
    put(place_of(column, width));
  }
  std::fill_n(by_tap.begin(), depth, 1);
  if (has_zero_points()) put(panels * kPanel);
  return packed;
}

std::optional<Tensor> IntegerWeights::clip(Tensor& panels, int64_t groups) const {
  const int64_t width = columns_ / groups;
  const int64_t rows = panels.dim(1);
  const auto group_at = [&](int64_t column, int64_t row) {
    const int64_t place = place_of(column, width);
    return static_cast<int8_t*>(panels.raw()) +
           ((place / kPanel * rows + row) * kPanel + place % kPanel) * kGroupBytes;
  };
  const auto outlier_of = [](const int8_t* pair) {
    const int sum = pair[0] + pair[1];
    return static_cast<int8_t>(sum - std::clamp(sum, -kMaxClippedPair, kMaxClippedPair));
  };
  std::vector<int32_t> list(static_cast<size_t>(columns_ + 1));
  for (int64_t column = 0; column < columns_; ++column) {
    list[column] = static_cast<int32_t>(list.size());
    const int8_t* weights = group_at(column, 0);
    for (int32_t row = 0; row < rows; ++row, weights += kPanel * kGroupBytes) {
      const auto outliers = std::bit_cast<int32_t>(
          std::array<int8_t, kGroupBytes>{outlier_of(weights), 0, outlier_of(weights + 2), 0});
      if (outliers != 0) list.insert(list.end(), {row, outliers});
    }
  }
  list[columns_] = static_cast<int32_t>(list.size());

  // Rough instructions for each row of data.
  const auto entries = static_cast<double>(std::ssize(list) - columns_ - 1) / 2;
  const double saved = 0.2 * static_cast<double>(rows * columns_);
  if (entries > 0 &&
      0.6 * entries + 2 * static_cast<double>(columns_) + static_cast<double>(groups * rows) > saved)
    return {};

  for (int64_t column = 0; column < columns_; ++column) {
    for (int32_t entry = list[column]; entry < list[column + 1]; entry += 2) {
      int8_t* const weights = group_at(column, list[entry]);
      for (int8_t* const pair : {weights, weights + 2}) *pair = static_cast<int8_t>(*pair - outlier_of(pair));
    }
  }
  return tensor_of(list);
}

Tensor IntegerWeights::depthwise(WeightStore& store) const {
  Tensor centred(DType::float32, {columns_, 1, taps_});
  for (int64_t i = 0; i < centred.size(); ++i)
    centred.data<float>()[i] = static_cast<float>(values_[i] - zero_points_[i / taps_]);
  return store.depthwise(centred);
}

Tensor IntegerWeights::winograd(WeightStore& store, int64_t tile_size) const {
  const int64_t side = tile_size + 2;
  Tensor packed = store.allocate({side * side * columns_ / kPanel, channels_ / 2, kPanel}, DType::int32);
  for (int64_t panel = 0; panel < columns_; panel += kPanel) {
    const int64_t group_start = panel / kWinogradColumns * kWinogradColumns;
    const int64_t point_stride = std::min(kWinogradColumns, columns_ - group_start) * channels_;
    int16_t* out =
        static_cast<int16_t*>(packed.raw()) + (group_start * side * side + panel - group_start) * channels_;
    for (int64_t word = 0; word < channels_ * kPanel; ++word, ++out) {
      const int64_t column = panel + word / 2 % kPanel;
      const int8_t* const kernel =
          &values_[(column * channels_ + word / (2 * kPanel) * 2 + word % 2) * taps_];
      const int32_t zero = zero_points_[column];
      const auto across = [&](const int8_t* row) {
        return at_points(tile_size, row[0] - zero, row[1] - zero, row[2] - zero);
      };
      const std::array rows{across(kernel), across(kernel + 3), across(kernel + 6)};
      for (int64_t x = 0; x < side; ++x) {
        const Points down = at_points(tile_size, rows[0][x], rows[1][x], rows[2][x]);
        for (int64_t y = 0; y < side; ++y) out[(y * side + x) * point_stride] = static_cast<int16_t>(down[y]);
      }
    }
  }
  return packed;
}

}  // namespace planish::cpu
