#include "backends/cpu/conv/indirection.hpp"

#include <utility>

namespace planish::cpu {
namespace {

// With fewer channels than this, following a pointer per tap costs more than copying the windows at the
// edges.
constexpr int64_t kMinChannelsPerTap = 32;

}  // namespace

template <class T>
IndirectionBuffer<T>::IndirectionBuffer(const ConvGeometry& geometry, int64_t groups)
    : geometry_(geometry),
      merges_width_(groups == 1 && geometry.width.dilation == 1 && geometry.channels < kMinChannelsPerTap),
      taps_per_row_(merges_width_ ? 1 : geometry.width.kernel),
      depth_(geometry.channels / groups * (merges_width_ ? geometry.width.kernel : 1)) {}

template <class T>
void IndirectionBuffer<T>::reserve(int64_t rows, size_t& bytes) {
  const ConvAxis& width = geometry_.width;
  const int64_t edge_pixels =
      std::min(rows, (rows / width.output + 2) * 2 * ceil_div(width.kernel, width.stride));
  list_ = ScratchArray<const T*>(bytes, rows * taps());
  padding_ = ScratchArray<T>(bytes, depth_);
  edges_ = ScratchArray<T>(bytes, merges_width_ ? edge_pixels * taps() * depth_ : 0);
}

/// For a run of taps that starts at pixel `x` of a row and reaches into the padding.
template <class T>
const T* IndirectionBuffer<T>::padded(const T* pixels, int64_t x, const T* padding, T*& spare) const {
  if (!merges_width_ || pixels == nullptr || x <= -geometry_.width.kernel || x >= geometry_.width.input)
    return padding;
  // One loop, since it is too short to be worth a call to the library.
  const int64_t start = x * geometry_.channels;
  const auto length = static_cast<uint64_t>(geometry_.width.input * geometry_.channels);
  for (int64_t i = 0; i < depth_; ++i)
    spare[i] = static_cast<uint64_t>(start + i) < length ? pixels[start + i] : *padding;
  return std::exchange(spare, spare + depth_);
}

template <class T>
const T* const* IndirectionBuffer<T>::list(const T* image, Range rows, T padding, std::byte* scratch) const {
  const ConvAxis width = geometry_.width;
  const int64_t channels = geometry_.channels;
  const int64_t starts = std::max<int64_t>(0, width.input - (merges_width_ ? width.kernel - 1 : 0));
  const int64_t step = width.stride * channels;
  T* spare = edges_.in(scratch);
  std::fill_n(padding_.in(scratch), depth_, padding);
  for (int64_t done = 0; done < rows.count;) {
    const int64_t column = (rows.first + done) % width.output;
    const int64_t count = std::min(rows.count - done, width.output - column);
    geometry_.for_each_source_row(
        (rows.first + done) / width.output, [&](int64_t kernel_row, int64_t source) {
          const T* const pixels = source < 0 ? nullptr : image + source * width.input * channels;
          const auto inside = static_cast<uint64_t>(source < 0 ? 0 : starts);
          for (int64_t tap = 0; tap < taps_per_row_; ++tap) {
            const T** const out = list_.in(scratch) + (kernel_row * taps_per_row_ + tap) * rows.count + done;
            const auto is_outside = [&](int64_t i) {
              return static_cast<uint64_t>(width.source(column + i, tap)) >= inside;
            };
            const auto pad = [&](int64_t i) {
              out[i] = padded(pixels, width.source(column + i, tap), padding_.in(scratch), spare);
            };
            int64_t first = 0, end = count;
            while (first < end && is_outside(first)) pad(first++);
            while (first < end && is_outside(end - 1)) pad(--end);
            for (int64_t at = width.source(column + first, tap) * channels; first < end; at += step)
              out[first++] = pixels + at;
          }
        });
    done += count;
  }
  return list_.in(scratch);
}

template class IndirectionBuffer<float>;
template class IndirectionBuffer<uint16_t>;
template class IndirectionBuffer<uint8_t>;

}  // namespace planish::cpu
