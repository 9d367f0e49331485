// Channels-first convolution and pooling against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

/// Now and then the image is large enough to be cut into tiles.
Shape planar_image(Trial& t, int64_t channels, int64_t rank) {
  Shape shape{t.between(1, 2), channels};
  const int64_t side = t.between(0, 7) == 0 ? std::array{9000, 150, 30}[rank - 1] : 48 / rank;
  for (const int64_t size : t.several(rank, 13, side)) shape.push_back(size);
  return shape;
}

TEST(FastKernels, PlanarConvolutions) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const bool is_transposed = t.maybe();
    const int64_t rank = t.one_of({1, 2, 2, 3}), groups = t.between(1, 3), depth = t.between(1, 3),
                  columns = t.between(1, rank == 3 ? 3 : 7);
    Shape kernel = is_transposed ? Shape{groups * depth, columns} : Shape{groups * columns, depth};
    for (const int64_t size : t.several(rank, 1, 4)) kernel.push_back(size);
    Attributes attrs{{"group", groups},
                     {"strides", t.several(rank, 1, rank == 3 ? 2 : 4)},
                     {"dilations", t.several(rank, 1, 4)}};
    attrs.set(t.between(0, 3) > 0 ? Attribute{"pads", t.several(2 * rank, 0, 5)}
                                  : Attribute{"auto_pad", std::string_view("SAME_LOWER")});
    // Weights that are an input cannot be packed.
    const Ids inputs{t.input(planar_image(t, groups * depth, rank)),
                     t.whole_numbers(kernel, DType::float32, -3, 3),
                     t.maybe() ? t.weights({groups * columns}) : kNoValue};
    EXPECT_EQ(t.check({t.op(is_transposed ? "ConvTranspose" : "Conv", inputs, attrs)}), "planar convolution;")
        << seed;
  }
}

TEST(FastKernels, PlanarTapsFarApart) {
  Trial t(0);
  const Attributes attrs{{"dilations", Ints{500, 70}}, {"pads", Ints{500, 70, 500, 70}}};
  EXPECT_EQ(t.check({t.op("Conv", {t.input({1, 2, 600, 40}), t.weights({1, 2, 3, 3})}, attrs)}),
            "planar convolution;");
}

TEST(FastKernels, PlanarPools) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    const Shape shape = planar_image(t, t.between(1, 3), rank);
    Attributes attrs{{"kernel_shape", t.several(rank, 1, 4)},
                     {"strides", t.several(rank, 1, 3)},
                     {"dilations", t.several(rank, 1, 2)},
                     {"pads", t.several(2 * rank, 0, 3)},
                     {"ceil_mode", t.maybe()}};
    // Few values make ties, of which the first must be named.
    const ValueId x = t.maybe() ? t.input(shape) : t.whole_numbers(shape, DType::float32, 0, 3);
    Ids outputs = t.builder.op("MaxPool", {x}, attrs, 2);
    attrs.set({"count_include_pad", t.maybe()});
    outputs.push_back(t.op("AveragePool", {x}, attrs));
    EXPECT_EQ(t.check(outputs, {"cpu-pooling"}), "planar max pool;planar average pool;") << seed;
  }
}

TEST(FastKernels, LpPool) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    const Attributes attrs{{"kernel_shape", t.several(rank, 1, 4)},
                           {"strides", t.several(rank, 1, 3)},
                           {"dilations", t.several(rank, 1, 2)},
                           {"pads", t.several(2 * rank, 0, 3)},
                           {"ceil_mode", t.maybe()},
                           {"p", t.between(1, 2)}};
    const ValueId x = t.input(planar_image(t, t.between(1, 3), rank));
    EXPECT_EQ(t.check({t.op("LpPool", {x}, attrs)}, {}, true), "lp pool;") << seed;
  }
}

TEST(FastKernels, PlanarPoolsOfOverlappingRows) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const ValueId x = t.input({1, 2, t.between(7, 90), t.between(7, 70)});
    const Attributes attrs{{"kernel_shape", t.several(2, 3, 7)},
                           {"strides", Ints{1, t.between(1, 2)}},
                           {"pads", t.several(4, 0, 2)}};
    EXPECT_EQ(t.check({t.op("MaxPool", {x}, attrs), t.op("AveragePool", {x}, attrs)}, {"cpu-pooling"}),
              "planar max pool;planar average pool;");
  }
}

TEST(FastKernels, TheLayoutFollowsTheNeighbours) {
  Trial t(0);
  const ValueId x = t.input({1, 32, 24, 24});
  const Attributes halves{{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  EXPECT_EQ(t.check({t.op("MaxPool", {x}, halves)}), "planar max pool;");
  EXPECT_EQ(t.check({t.op("Conv", {x, t.weights({32, 1, 3, 3})}, {{"group", 32}})}), "planar convolution;");
  const ValueId wide = t.op("Conv", {x, t.weights({32, 32, 1, 1}, 0.2F)});
  EXPECT_EQ(t.check({t.op("MaxPool", {wide}, halves)}).find("planar"), std::string::npos);
}

TEST(FastKernels, Col2Im) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    const Ints image = t.several(rank, 5, 40 / rank), block = t.several(rank, 1, 3);
    const Attributes attrs{{"strides", t.several(rank, 1, 2)},
                           {"dilations", t.several(rank, 1, 2)},
                           {"pads", t.several(2 * rank, 0, 2)}};
    const int64_t positions = element_count(Window::of_convolution(attrs, block).output_sizes(image));
    t.check({t.op("Col2Im", {t.input({2, 3 * element_count(block), positions}), t.ints(image), t.ints(block)},
                  attrs)});
  }
}

}  // namespace
}  // namespace planish
