#include "vision/preparation.hpp"

#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "tools/inputs/pixel_scaling.hpp"

namespace planish::vision {
namespace {

using Fit = Preparation::Fit;
using Filter = Preparation::Filter;

constexpr int64_t kMaxSide = 1 << 14;
constexpr double kLetterboxGrey = 114;

Term term_of(Sketch& sketch, Extent extent) {
  return cast(sketch.ints({extent.height, extent.width}), DType::float64);
}

Term resized_size(Term original, const Preparation& preparation) {
  const Term size = term_of(*original.sketch, preparation.size);
  if (preparation.fit == Fit::stretch) return size;
  if (preparation.fit == Fit::letterbox)
    return op("Max", {op("Round", {original * op("ReduceMin", {size / original})}), number_like(size, 1)});

  Term zoom = op("ReduceMax", {size / original});
  if (preparation.longest > 0)
    zoom = op("Min", {zoom, number_like(size, static_cast<double>(preparation.longest)) /
                                op("ReduceMax", {original})});
  // transformers rounds the shorter side, and cuts the longer one's fraction off.
  const Term is_shorter = op("Equal", {original, op("ReduceMin", {original})}, {}, DType::boolean);
  const Term nudge = cast(is_shorter, DType::float64) / 2 + number_like(size, 1e-6);
  return op("Max", {op("Floor", {original * zoom + nudge}), number_like(size, 1)});
}

Attributes filter_attributes(Filter filter) {
  if (filter == Filter::nearest) return {{"mode", "nearest"}, {"nearest_mode", "round_prefer_ceil"}};
  if (filter == Filter::linear) return {{"mode", "linear"}};
  return {{"mode", filter == Filter::antialiased_cubic ? "cubic" : "linear"},
          {"cubic_coeff_a", -0.5F},
          {"antialias", 1},
          {"exclude_outside", 1}};
}

Term in_whole_levels(Term pixels) {
  return op("Clip", {op("Floor", {pixels + number_like(pixels, 0.5)}), number_like(pixels, 0),
                     number_like(pixels, UINT8_MAX)});
}

Term fitted(Term image, const Preparation& preparation) {
  Sketch& sketch = *image.sketch;
  const Geometry geometry(image, preparation);
  const auto whole = [](Term sizes) { return cast(sizes, DType::int64); };
  const auto resized = [&](Term pixels, Term size) {
    const Term sizes = concat({sketch.ints({1}), whole(size), sketch.ints({3})});
    return op("Resize", {pixels, {}, {}, sizes}, filter_attributes(preparation.filter));
  };
  image = unsqueeze(image, {0});
  if (preparation.filter == Filter::antialiased_linear || preparation.filter == Filter::antialiased_cubic) {
    // Pillow resizes the rows and then the columns, and rounds after each. A detector can feel the
    // difference.
    const Term wide = concat({slice(geometry.original, 0, 1, 0), slice(geometry.resized, 1, 2, 0)});
    image = in_whole_levels(
        resized(in_whole_levels(resized(cast(image, DType::float32), wide)), geometry.resized));
  } else {
    image = resized(image, geometry.resized);
  }
  if (preparation.fit != Fit::letterbox && !preparation.crop) return image;
  // A negative margin is cut off.
  const Term none = sketch.ints({0}), after = whole(geometry.input - geometry.resized - geometry.offset);
  return op("Pad", {image, concat({none, whole(geometry.offset), none, none, after, none}),
                    number_like(image, preparation.fit == Fit::letterbox ? kLetterboxGrey : 0)});
}

/// One number is quicker to apply than three.
Term channel_numbers(Sketch& sketch, std::vector<double> numbers) {
  if (std::ranges::count(numbers, numbers.front()) == std::ssize(numbers)) numbers.resize(1);
  return sketch.vector(numbers, DType::float32);
}

Fit fit_named(std::string_view name) {
  if (name != "letterbox" && name != "stretch" && name != "crop")
    fail(ErrorCode::invalid_option, "fit is letterbox, stretch or crop, not \"{}\"", name);
  return name == "letterbox" ? Fit::letterbox : name == "stretch" ? Fit::stretch : Fit::cover;
}

void check(const Preparation& preparation, const ImageInput& input) {
  const auto [least, most] = std::minmax({preparation.size.height, preparation.size.width});
  if (least < 1 || std::max({most, preparation.crop.height, preparation.crop.width}) > kMaxSide)
    fail(ErrorCode::invalid_option, "a picture cannot be resized to {} by {}; the limit is {}",
         preparation.size.height, preparation.size.width, kMaxSide);
  // This refuses numbers that are meant for pixels of another range.
  pixel_scaling({.mean = preparation.mean, .scale = preparation.scale}, {}, input.dtype, input.channels);
}

}  // namespace

ImageInput::ImageInput(const TensorInfo& info) : name(info.name), dtype(info.dtype) {
  std::vector<Dimension> dims = info.shape.value_or(std::vector<Dimension>(4));
  const auto is_channels = [](const Dimension& dim) { return dim.size == 1 || dim.size == 3; };
  has_channels_last = dims.size() == 4 && !is_channels(dims[1]) && is_channels(dims[3]);
  if (has_channels_last) std::rotate(dims.begin() + 1, dims.begin() + 3, dims.end());
  if (dims.size() != 4 || (dims[1].is_fixed() && !is_channels(dims[1])) ||
      (!is_float(dtype) && dtype != DType::uint8))
    fail(ErrorCode::invalid_model, "the input \"{}\" is {}, and not a batch of grey or RGB pictures", name,
         info);
  if (dims[0].is_fixed()) batch = dims[0].size;
  if (dims[1].is_fixed()) channels = dims[1].size;
  size = {std::max<int64_t>(dims[2].size, 0), std::max<int64_t>(dims[3].size, 0)};
}

Preparation adapted(Preparation preparation, const ModelOptions& options, const ImageInput& input) {
  const Extent asked{options.height, options.width},
      held = preparation.crop ? preparation.crop : preparation.size;
  if (!asked && (asked.height != 0 || asked.width != 0))
    fail(ErrorCode::invalid_option, "a picture cannot be resized to {} by {}", asked.height, asked.width);
  const auto side = [&](int64_t Extent::* member) {
    if (asked && input.size.*member > 0 && asked.*member != input.size.*member)
      fail(ErrorCode::invalid_option, "the model takes no pictures of {} by {}: it fixes a side at {}",
           asked.height, asked.width, input.size.*member);
    return input.size.*member > 0 ? input.size.*member : asked ? asked.*member : held.*member;
  };
  const Extent size{side(&Extent::height), side(&Extent::width)};
  const bool is_exact = asked || input.size.height > 0 || input.size.width > 0;
  if (!options.fit.empty()) {
    preparation.fit = fit_named(options.fit);
    preparation.size = size;
    preparation.crop = preparation.fit == Fit::cover ? size : Extent();
    preparation.longest = 0;
  } else if (preparation.crop) {
    // The crop keeps its share of the picture.
    preparation.size = {preparation.size.height * size.height / held.height,
                        preparation.size.width * size.width / held.width};
    preparation.crop = size;
  } else {
    preparation.size = size;
    if (is_exact && preparation.fit == Fit::cover) preparation.fit = Fit::stretch;
  }
  if (is_exact) preparation.stride = 0;

  if (input.dtype == DType::uint8) preparation.mean = {0}, preparation.scale = {1};
  if (!options.mean.empty()) preparation.mean = options.mean;
  if (!options.scale.empty()) preparation.scale = options.scale;
  preparation.bgr = preparation.bgr || options.bgr;
  check(preparation, input);
  return preparation;
}

Geometry::Geometry(Term image, const Preparation& preparation)
    : original(cast(sizes_of(image, 0, 2), DType::float64)),
      resized(resized_size(original, preparation)),
      input(resized) {
  if (preparation.crop) {
    input = term_of(*image.sketch, preparation.crop);
  } else if (preparation.fit == Fit::letterbox && preparation.stride == 0) {
    input = term_of(*image.sketch, preparation.size);
  } else if (preparation.fit == Fit::letterbox) {
    const Term stride = number_like(resized, static_cast<double>(preparation.stride));
    input = op("Ceil", {resized / stride}) * stride;
  }
  // Otherwise the cast rounds towards zero, so the odd pixel of a margin is at its far end.
  const Term half = (input - resized) / 2;
  offset = preparation.crop && preparation.rounds_crop_to_even
               ? op("Round", {half})
               : cast(cast(half, DType::int64), DType::float64);
}

Term image_in(Sketch& sketch) {
  return sketch.input("image", DType::uint8,
                      Dims{Dim::symbol("image_height"), Dim::symbol("image_width"), 3});
}

Term prepared(Term image, const Preparation& preparation, const ImageInput& input) {
  Sketch& sketch = *image.sketch;
  image = cast(fitted(image, preparation), DType::float32);
  if (input.channels == 1) {
    // The luma of ITU-R BT.601.
    image =
        op("Round",
           {op("ReduceSum", {image * sketch.vector({0.299, 0.587, 0.114}, image.dtype), sketch.ints({3})})});
  }
  // A fixed size, which the build cannot tell from the formula, lets it choose the model's kernels.
  const bool has_one_size =
      preparation.fit == Fit::stretch || (preparation.fit == Fit::letterbox && preparation.stride == 0);
  const Extent size = preparation.crop ? preparation.crop : has_one_size ? preparation.size : Extent();
  image = op("Reshape", {image, sketch.ints({1, size.height, size.width, input.channels})});

  if (preparation.bgr && input.channels == 3) image = gather(image, sketch.ints({2, 1, 0}), 3);
  image = (image - channel_numbers(sketch, preparation.mean)) / channel_numbers(sketch, preparation.scale);
  if (!input.has_channels_last) image = op("Transpose", {image}, {{"perm", Ints{0, 3, 1, 2}}});
  if (input.batch > 1) image = op("Expand", {image, sketch.ints({input.batch, 1, 1, 1})});
  return cast(image, input.dtype);
}

}  // namespace planish::vision
