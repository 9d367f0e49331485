#include "backends/cpu/gemm/pairing.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"

namespace planish::cpu {
namespace {

// A shallower tile would spend its gain on taking off the excess.
constexpr int64_t kMinPairedDepth = 96;
// A column's error grows with the factor by which it is larger or smaller than the scaled rows.
constexpr float kMaxColumnRatio = 8;

}  // namespace

Tensor pairing_table(PairPattern pattern, const Tensor& panels, int64_t taps, int64_t depth,
                     int64_t columns) {
  const int64_t rows = taps * depth;
  if (columns < pattern.min_columns || rows < kMinPairedDepth || columns % kPanel != 0 ||
      depth % kPairedUnit != 0)
    return {};
  const std::span<const float> weights = panels.values<float>();
  // Whole numbers are a mask or a count, whose results must be exact.
  if (std::ranges::all_of(weights, [](float weight) { return weight == std::trunc(weight); })) return {};

  std::vector<DepthSlice> slices;
  for (DepthSlices walk(taps, depth); !walk.is_done();) slices.push_back(walk.next());
  Tensor table = Tensor::zeros(DType::float32, {1 + rows + std::ssize(slices) * columns});
  float *const energies = table.data<float>() + 1, *const excess = energies + rows;
  std::vector<float> sizes(slices.size() * columns);
  std::vector<float> by_lane(rows * kPairedUnit);
  for (int64_t column = 0; column < columns; column += kPanel) {
    for (const DepthSlice& slice : slices) {
      const int64_t first = slice.tap * depth + slice.offset, place = slice.index * columns + column;
      gemm_kernels().survey_pairs(pattern, &weights[column * rows + first * kPanel], slice.taps * slice.depth,
                                  &sizes[place], excess + place, &by_lane[first * kPairedUnit]);
    }
  }
  for (int64_t i = 0; i < rows * kPairedUnit; ++i)
    energies[i / kPairedUnit] += by_lane[i] / static_cast<float>(columns);

  std::vector<float> sorted = sizes;
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  const float typical = *table.data<float>() = sorted[sorted.size() / 2];
  if (!(typical > 0x1p-30F && typical < 0x1p30F)) return {};
  const auto is_usual = [&](float size) {
    return size >= typical / kMaxColumnRatio && size <= typical * kMaxColumnRatio;
  };
  int64_t plain_columns = 0;
  for (int64_t place = 0; place < std::ssize(sizes); place += kPanel) {
    if (std::all_of(&sizes[place], &sizes[place] + kPanel, is_usual)) continue;
    excess[place] = NAN;
    plain_columns += kPanel;
  }
  // A plain panel of a paired layer reads scaled rows, which could overflow with a huge weight.
  const bool is_safe = std::ranges::all_of(sizes, [](float size) { return size < 0x1p40F; });
  return is_safe && 2 * plain_columns < std::ssize(sizes) ? table : Tensor();
}

}  // namespace planish::cpu
