#include "backends/cpu/steps/stretches.hpp"

#include <utility>

namespace planish::cpu {
namespace {

// With fewer channels than this, following a pointer per tap costs more than copying the windows at the
// edges.
constexpr int64_t kShortStretch = 32;

}  // namespace

template <class T>
Stretches<T>::Stretches(const Sweep& sweep, int64_t groups)
    : sweep_(sweep),
      merges_width_(groups == 1 && sweep.width.dilation == 1 && sweep.channels < kShortStretch),
      taps_per_line_(merges_width_ ? 1 : sweep.width.kernel),
      depth_(sweep.channels / groups * (merges_width_ ? sweep.width.kernel : 1)) {}

template <class T>
void Stretches<T>::reserve(int64_t rows, size_t& bytes) {
  const SweepAxis& width = sweep_.width;
  const int64_t edge_pixels =
      std::min(rows, (rows / width.output + 2) * 2 * ceil_div(width.kernel, width.stride));
  list_ = ScratchArray<const T*>(bytes, rows * taps());
  padding_ = ScratchArray<T>(bytes, depth_);
  edges_ = ScratchArray<T>(bytes, merges_width_ ? edge_pixels * taps() * depth_ : 0);
}

/// For a stretch that starts at pixel `x` of a line and does not lie wholly in it.
template <class T>
const T* Stretches<T>::padded(const T* line, int64_t x, const T* padding, T*& spare) const {
  const int64_t first = std::max<int64_t>(x, 0);
  const int64_t end = std::min(x + sweep_.width.kernel, sweep_.width.input);
  if (!merges_width_ || line == nullptr || first >= end) return padding;
  std::copy_n(padding, depth_, spare);
  std::copy(line + first * sweep_.channels, line + end * sweep_.channels,
            spare + (first - x) * sweep_.channels);
  return std::exchange(spare, spare + depth_);
}

template <class T>
const T* const* Stretches<T>::list(const T* image, Range rows, T padding, std::byte* scratch) const {
  const SweepAxis width = sweep_.width;
  const int64_t channels = sweep_.channels;
  const int64_t starts = std::max<int64_t>(0, width.input - (merges_width_ ? width.kernel - 1 : 0));
  T* spare = edges_.in(scratch);
  std::fill_n(padding_.in(scratch), depth_, padding);
  for (int64_t done = 0; done < rows.count;) {
    const int64_t column = (rows.first + done) % width.output;
    const int64_t count = std::min(rows.count - done, width.output - column);
    sweep_.for_each_source_line((rows.first + done) / width.output, [&](int64_t kernel_line, int64_t source) {
      const T* const line = source < 0 ? nullptr : image + source * width.input * channels;
      const auto inside = static_cast<uint64_t>(source < 0 ? 0 : starts);
      for (int64_t tap = 0; tap < taps_per_line_; ++tap) {
        const T** const out = list_.in(scratch) + (kernel_line * taps_per_line_ + tap) * rows.count + done;
        for (int64_t i = 0, x = width.source(column, tap); i < count; ++i, x += width.stride) {
          out[i] = static_cast<uint64_t>(x) < inside ? line + x * channels
                                                     : padded(line, x, padding_.in(scratch), spare);
        }
      }
    });
    done += count;
  }
  return list_.in(scratch);
}

template class Stretches<float>;
template class Stretches<uint8_t>;

}  // namespace planish::cpu
