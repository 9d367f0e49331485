#include "tools/inputs/pixel_scaling.hpp"

#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "base/fail.hpp"

namespace planish {
namespace {

using Numbers = std::vector<double>;

constexpr double kByteWhite = 255;
// Between the factors that OpenCV and Paddle multiply by (1/255 to 1/57) and deviations from 0 to 1 (0.1 up).
constexpr double kMaxPixelMultiplier = 0.02;
// Normalised pixels stay below 3. Bone, seen through a CT window for soft tissue, reaches about 20.
constexpr double kMaxNormalisedPixel = 32;

/// 0 if there are none.
double largest_magnitude(const Numbers& numbers) {
  double largest = 0;
  for (const double number : numbers) largest = std::max(largest, std::abs(number));
  return largest;
}

/// Of 16-bit pixels, not counting alpha.
double brightest_level(const Tensor& pixels) {
  const auto* levels = pixels.data<uint16_t>();
  uint16_t brightest = 0;
  for (int64_t i = 0; i < pixels.size(); i += pixels.dim(2))
    brightest = std::max({brightest, levels[i], levels[i + 1], levels[i + 2]});
  return brightest;
}

Numbers times(Numbers numbers, double factor) {
  for (double& number : numbers) number *= factor;
  return numbers;
}

std::string with_commas(const Numbers& numbers) {
  std::string list;
  for (const double number : numbers) list += text("{}{:.6g}", list.empty() ? "" : ",", number);
  return list;
}

[[noreturn]] void refuse_units(std::string_view reason, const PixelScaling& right) {
  fail(ErrorCode::invalid_option,
       "{}, but a pixel from 0 to {} becomes (pixel - mean) / scale; use the mean {} and the scale {}",
       reason, right.white, with_commas(right.mean), with_commas(right.scale));
}

void check_numbers(const Numbers& numbers, int64_t channels, std::string_view what) {
  if (numbers.size() > 1 && std::ssize(numbers) != channels) {
    fail(ErrorCode::invalid_option, "the {} has {} numbers, but the images have {} channel{}", what,
         numbers.size(), channels, channels == 1 ? "" : "s");
  }
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
    fail(ErrorCode::invalid_option, "an image's {} must be finite", what);
}

void check_units(const PixelScaling& given, DType dtype) {
  const double mean = largest_magnitude(given.mean);
  const double scale = largest_magnitude(given.scale);
  const bool has_unit_mean = mean > 0 && mean < 1;
  // A scale below 1 can spread pixels over the range of a wider integer.
  const bool has_unit_scale = has_unit_mean ? scale <= 1 : scale < 1 && !is_integer(dtype);
  PixelScaling right = given;
  if (has_unit_mean) right.mean = times(given.mean, given.white);
  if (has_unit_scale && scale < kMaxPixelMultiplier) {
    for (double& number : right.scale) number = 1 / number;
    refuse_units("the scale looks like a factor to multiply by", right);
  }
  if (has_unit_scale) right.scale = times(given.scale, given.white);
  if (has_unit_mean || has_unit_scale) refuse_units("the mean or scale is for pixels from 0 to 1", right);
}

}  // namespace

PixelScaling pixel_scaling(const ImageOptions& options, const Picture& picture, DType dtype,
                           int64_t channels) {
  check_numbers(options.mean, channels, "mean");
  check_numbers(options.scale, channels, "scale");
  if (std::ranges::count(options.scale, 0) > 0)
    fail(ErrorCode::invalid_option, "an image's scale must be finite, and not 0");

  // Levels of 16 bits in one channel are measurements, such as depths. In colour they are a finer photograph,
  // which should give what its 8-bit copy gives, unless the input or the options show otherwise.
  const double mean = largest_magnitude(options.mean);
  const double scale = largest_magnitude(options.scale);
  const bool exceeds_bytes = std::max(mean, scale) > kByteWhite + 1;
  const bool keeps_levels =
      dtype == DType::uint16 || exceeds_bytes || (channels == 1 && element_size(dtype) != 1);
  PixelScaling scaling{keeps_levels ? picture.white : kByteWhite, options.mean, options.scale};
  if (scaling.mean.empty()) scaling.mean = {0};
  if (scaling.scale.empty()) scaling.scale = {is_integer(dtype) ? 1 : scaling.white};
  check_units(scaling, dtype);

  const bool is_for_bytes = !exceeds_bytes && (scale == kByteWhite || (mean > 1 && scale > 1));
  if (scaling.white > kByteWhite && is_for_bytes &&
      (brightest_level(picture.pixels) - mean) / scale > kMaxNormalisedPixel) {
    const double factor = scaling.white / kByteWhite;
    refuse_units("the mean or scale is for pixels of 8 bits",
                 {scaling.white, times(scaling.mean, factor), times(scaling.scale, factor)});
  }
  return scaling;
}

}  // namespace planish
