// Operators that interpolate an image, against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

using Names = std::string_view[];

TEST(FastKernels, Resize) {
  for (int seed = 0; seed < 300; ++seed) {
    Trial t(seed);
    Shape shape = t.several(t.between(1, 5), 1, 6);
    shape[t.between(0, std::ssize(shape) - 1)] = t.between(5, 70);
    Shape sizes = shape;
    for (int64_t& size : sizes) size = t.maybe() ? size : t.between(1, 2 * size + 1);
    const std::string_view mode = t.pick(Names{"nearest", "linear", "cubic"});
    const DType dtype = t.pick({DType::float32, DType::float32, DType::float32, DType::uint8, DType::int8,
                                mode == "nearest" ? DType::int64 : DType::float64});
    const ValueId x = dtype == DType::float32 && mode != "cubic"
                          ? t.input(shape)
                          : t.whole_numbers(shape, dtype, dtype == DType::float32 ? -3 : -128,
                                            dtype == DType::float32 ? 3 : 127);
    const Attributes attrs{
        {"mode", mode},
        {"antialias", mode != "nearest" && t.maybe()},
        {"coordinate_transformation_mode", t.pick(Names{"half_pixel", "align_corners", "asymmetric"})}};
    t.check({t.op("Resize", {x, kNoValue, kNoValue, t.ints(sizes)}, attrs)});
  }
}

TEST(FastKernels, ResizeOfBytesSaturatesAtAnyOvershoot) {
  for (const DType dtype : {DType::uint8, DType::int8}) {
    for (const float coefficient : {-1e9F, 1e19F, std::numeric_limits<float>::infinity()}) {
      Trial t(0);
      const Attributes attrs{{"mode", std::string_view("cubic")}, {"cubic_coeff_a", coefficient}};
      const ValueId x = t.whole_numbers({40}, dtype, 0, 127);
      t.check({t.op("Resize", {x, kNoValue, kNoValue, t.ints({33})}, attrs)});
    }
  }
}

TEST(FastKernels, ResizeOfARegion) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const Tensor region = tensor_of(
        std::vector<float>{0, 0, -0.25F, 0.125F * static_cast<float>(seed % 5), 1, 1, 0.75F, 1.25F});
    const Attributes attrs{{"mode", t.pick(Names{"nearest", "linear"})},
                           {"coordinate_transformation_mode", std::string_view("tf_crop_and_resize")},
                           {"extrapolation_value", 7.0F}};
    t.check({t.op("Resize",
                  {t.input({2, 3, 9, 20}), t.maybe() ? t.input(region) : t.builder.add_constant(region),
                   kNoValue, t.ints({2, 3, 7, 11})},
                  attrs)});
  }
}

TEST(FastKernels, GridSample) {
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    Shape image{2, t.between(1, 4)}, grid{2};
    for (const int64_t size : t.several(rank, 1, 9)) image.push_back(size);
    for (const int64_t size : t.several(rank, 1, rank == 1 ? 2500 : 12)) grid.push_back(size);
    grid.push_back(rank);
    const Attributes attrs{{"mode", t.pick(Names{"nearest", "linear", "cubic"})},
                           {"padding_mode", t.pick(Names{"zeros", "border", "reflection"})},
                           {"align_corners", t.maybe()}};
    t.check({t.op("GridSample", {t.input(image), t.input(grid)}, attrs)});
  }
}

TEST(FastKernels, AffineGrid) {
  for (int seed = 0; seed < 30; seed += 3) {
    Trial t(seed);
    const int64_t rank = t.between(2, 3);
    Ints size = t.several(rank + 2, 1, 12);
    t.check({t.op("AffineGrid", {t.input({size[0], rank, rank + 1}), t.ints(size)},
                  {{"align_corners", t.maybe()}})});
  }
}

TEST(FastKernels, DeformConv) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3), groups = t.between(1, 2), offset_groups = t.between(1, 2);
    Shape image{2, 4}, kernel{groups * t.between(1, 6), 4 / groups};
    for (const int64_t size : t.several(rank, 5, 40 / rank)) image.push_back(size);
    for (const int64_t size : t.several(rank, 1, 3)) kernel.push_back(size);
    Attributes attrs{{"group", groups},
                     {"strides", t.several(rank, 1, 2)},
                     {"dilations", t.several(rank, 1, 2)},
                     {"pads", t.several(2 * rank, 0, 2)}};
    const ValueId x = t.input(image), weights = t.weights(kernel, 0.3F);
    Shape mask = t.shape(t.op("Conv", {x, weights}, attrs));
    mask[1] = offset_groups * product(kernel, 2, kernel.size());
    Shape offsets = mask;
    offsets[1] *= rank;
    attrs.set({"offset_group", offset_groups});
    // Whole offsets leave three of four corners without weight, and so unread.
    const ValueId shifts = t.maybe() ? t.input(offsets, 2) : t.whole_numbers(offsets, DType::float32, -2, 2);
    t.check({t.op("DeformConv",
                  {x, weights, shifts, t.maybe() ? t.weights({kernel[0]}) : kNoValue,
                   t.maybe() ? t.weights(mask) : kNoValue},
                  attrs)});
  }
}

TEST(FastKernels, RoiAlign) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t count = t.between(1, 9);
    const Attributes attrs{
        {"output_height", t.between(1, 4)},
        {"output_width", t.between(1, 4)},
        {"sampling_ratio", t.between(0, 3)},
        {"spatial_scale", 0.3F},
        {"coordinate_transformation_mode", t.pick(Names{"half_pixel", "output_half_pixel"})}};
    const Ids inputs{t.input({2, t.one_of({1, 9, 40}), t.between(1, 12), 15}),
                     t.whole_numbers({count, 4}, DType::float32, -10, 60),
                     t.whole_numbers({count}, DType::int64, 0, 1)};
    EXPECT_NE(t.check({t.op("RoiAlign", inputs, attrs)}).find("roi align"), std::string::npos) << seed;
  }
}

}  // namespace
}  // namespace planish
