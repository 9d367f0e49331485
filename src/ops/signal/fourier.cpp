#include "ops/signal/fourier.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

#include "base/cancellation.hpp"

namespace planish {
namespace {

// A pass costs its radix per element; near here the two longer transforms of a convolution cost less.
constexpr int64_t kLargestRadix = 61;

/// Leaves in `rest` what they do not account for.
std::vector<int64_t> take_small_factors(int64_t& rest) {
  std::vector<int64_t> factors;
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    for (; rest > 1 && rest % factor == 0; rest /= factor) factors.push_back(factor);
  }
  return factors;
}

/// The point `steps` of `whole` clockwise round the unit circle.
Complex turn(int64_t steps, int64_t whole) {
  count_work(1);
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(steps) / static_cast<double>(whole));
}

}  // namespace

Fourier::Fourier(int64_t length) {
  int64_t size = length, rest = length;
  radices_ = take_small_factors(rest);
  const bool convolves = rest > 1;
  if (convolves) {
    rest = size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
    radices_ = take_small_factors(rest);
  }
  spare_.resize(size);
  for (int64_t i = 0; i < size; ++i) roots_.push_back(turn(i, size));
  if (!convolves) return;

  padded_.resize(size);
  filter_.resize(size);
  // The square is kept below a whole turn, where it would lose precision.
  for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), ++i) {
    chirp_.push_back(turn(square, 2 * length));
    filter_[i] = filter_[(size - i) % size] = std::conj(chirp_[i]) / static_cast<double>(size);
  }
  run_passes(filter_);
}

void Fourier::transform(std::span<Complex> values) {
  if (chirp_.empty()) return run_passes(values);
  std::ranges::fill(padded_, 0);
  for (size_t i = 0; i < values.size(); ++i) padded_[i] = values[i] * chirp_[i];
  run_passes(padded_);
  // Conjugating before and after runs the transform backwards.
  for (size_t i = 0; i < padded_.size(); ++i) padded_[i] = std::conj(padded_[i] * filter_[i]);
  run_passes(padded_);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::conj(padded_[i]) * chirp_[i];
}

void Fourier::run_passes(std::span<Complex> values) {
  Complex *from = values.data(), *to = spare_.data();
  int64_t stride = 1;
  for (const int64_t radix : radices_) {
    run_pass(radix, stride, from, to);
    std::swap(from, to);
    stride *= radix;
  }
  if (from != values.data()) std::copy_n(from, values.size(), values.data());
}

// Stockham's arrangement, which needs no reordering at the end: `stride` interleaved transforms are each
// split into `radix` shorter ones.
void Fourier::run_pass(int64_t radix, int64_t stride, const Complex* from, Complex* to) const {
  const int64_t size = std::ssize(roots_), part = size / radix;
  for (int64_t first = 0; first < part; first += stride) {
    const Complex* in = from + first;
    Complex* out = to + first * radix;
    count_work(radix * radix * stride);
    if (radix == 2) {
      for (int64_t i = 0; i < stride; ++i) {
        out[i] = in[i] + in[part + i];
        out[stride + i] = (in[i] - in[part + i]) * roots_[first];
      }
      continue;
    }
    for (int64_t k = 0; k < radix; ++k) {
      for (int64_t i = 0; i < stride; ++i) {
        Complex sum = in[i];
        for (int64_t j = 1, root = 0; j < radix; ++j) {
          root += k * part;
          if (root >= size) root -= size;
          sum += in[j * part + i] * roots_[root];
        }
        out[k * stride + i] = sum * roots_[first * k];
      }
    }
  }
}

}  // namespace planish
