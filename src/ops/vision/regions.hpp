// Where RoiAlign samples a region, for backends as well as for its own kernel.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/fields.hpp"
#include "graph/attributes.hpp"

namespace planish {

struct AlignOptions {
  AlignOptions() = default;
  explicit AlignOptions(const Attributes& attrs);

  bool takes_max = false;
  bool half_pixel = false;
  int64_t ratio = 0;
  float scale = 1;
  PLANISH_FIELDS(takes_max, half_pixel, ratio, scale)
};

/// The samples of one region along one axis. They are worked out in the input's own type, as they were in
/// training.
template <class T>
struct RegionAxis {
  /// Past this, a corrupt region would take all but for ever.
  static constexpr T kMaxSamplesPerBin = 1 << 20;

  RegionAxis(const AlignOptions& options, T from, T to, int64_t bins) {
    const T shift = options.half_pixel ? 0.5 : 0;
    start = from * options.scale - shift;
    const T extent = to * options.scale - shift - start;
    bin_size = (options.half_pixel ? extent : std::max<T>(extent, 1)) / static_cast<T>(bins);
    const T wanted = options.ratio > 0 ? static_cast<T>(options.ratio) : std::max<T>(std::ceil(bin_size), 0);
    require(wanted <= kMaxSamplesPerBin, "the region from {} to {} is too large to sample", from, to);
    per_bin = static_cast<int64_t>(wanted);
  }

  /// In pixels.
  T position(int64_t bin, int64_t sample) const {
    return start + static_cast<T>(bin) * bin_size +
           (static_cast<T>(sample) + T{0.5}) * bin_size / static_cast<T>(per_bin);
  }

  T start, bin_size;
  int64_t per_bin;
};

/// Throws unless the batch has this image.
void check_region_image(double image, int64_t batch);

}  // namespace planish
