// RoiAlign on channels-last images, where each bin is a weighted sum of whole pixels.
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/sampling/kernels/sampling.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

void infer_roi_align(InferContext& ctx) {
  const RoiAlignParams params = ops::kRoiAlign.params(ctx.node());
  const Dims& regions = ctx.shape(params.regions, 2);
  unify(regions[1], 4, "the last size of rois and the numbers in a region");
  const Dim count =
      unify(ctx.shape(params.images, 1)[0], regions[0], "the numbers of batch indices and of regions");
  ctx.set_shape(0, {count, params.height, params.width, ctx.shape(params.data, 4)[3]});
}

/// A row or a column, and its share in one bin.
struct BinShare {
  int64_t pixel;
  float weight;
};

/// Lists each pixel that a bin's samples touch along one axis once, in order.
std::span<const BinShare> list_shares(const RegionAxis<float>& axis, int64_t bin, int64_t size,
                                      BinShare* shares) {
  BinShare* end = shares;
  const auto add = [&](int64_t pixel, float weight) {
    BinShare* const found = std::find_if(end - std::min<ptrdiff_t>(end - shares, 2), end,
                                         [=](const BinShare& share) { return share.pixel == pixel; });
    if (found == end) *end++ = {pixel, 0};
    found->weight += weight / static_cast<float>(axis.per_bin);
  };
  count_work(axis.per_bin);
  for (int64_t i = 0; i < axis.per_bin && size > 0; ++i) {
    const float position = axis.position(bin, axis.bin_size < 0 ? axis.per_bin - 1 - i : i);
    if (!(position >= -1 && position <= static_cast<float>(size))) continue;
    const double inside = std::clamp<double>(position, 0, static_cast<double>(size - 1));
    const auto low = static_cast<int64_t>(inside);
    const auto fraction = static_cast<float>(inside - static_cast<double>(low));
    add(low, 1 - fraction);
    add(std::min(low + 1, size - 1), fraction);
  }
  return {shares, end};
}

struct RoiAlign {
  explicit RoiAlign(const BindRequest& request)
      : params(ops::kRoiAlign.params(request.node)),
        image(request.input_shape(params.data)),
        count(request.output_shape()[0]) {
    const auto cycles = static_cast<double>(element_count(request.output_shape())) * 2;
    const size_t threads = threads_for(cycles, request.threads);
    parts = Parts::for_threads(count, threads, cycles);
    const auto most = [&](int64_t size) {
      return params.options.ratio > 0 ? std::min(size, 2 * params.options.ratio) : size;
    };
    size_t bytes = 0;
    rows = ScratchArray<BinShare>(bytes, most(image[1]));
    columns = ScratchArray<BinShare>(bytes, most(image[2]));
    offsets = ScratchArray<int64_t>(bytes, most(image[1]) * most(image[2]));
    weights = ScratchArray<float>(bytes, most(image[1]) * most(image[2]));
    parallel_for = ParallelFor(request, threads, bytes);
  }

  /// The height and then the width.
  std::array<RegionAxis<float>, 2> axes_of(const Frame& frame, int64_t region) const {
    const float* const corners = frame.input(params.regions, 4 * region);
    return {{{params.options, corners[1], corners[3], params.height},
             {params.options, corners[0], corners[2], params.width}}};
  }

  void pool(const Frame& frame, int64_t region, std::byte* scratch) const {
    const auto [down, across] = axes_of(frame, region);
    const int64_t channels = image[3];
    const float* const map =
        frame.input(params.data, frame.input<int64_t>(params.images)[region] * product(image, 1, 4));
    float* out = frame.output() + region * params.height * params.width * channels;
    for (int64_t i = 0; i < params.height; ++i) {
      const auto bin_rows = list_shares(down, i, image[1], rows.in(scratch));
      for (int64_t j = 0; j < params.width; ++j, out += channels) {
        int64_t taps = 0;
        for (const BinShare& x : list_shares(across, j, image[2], columns.in(scratch))) {
          for (const BinShare& y : bin_rows) {
            offsets.in(scratch)[taps] = (y.pixel * image[2] + x.pixel) * channels;
            weights.in(scratch)[taps++] = y.weight * x.weight;
          }
        }
        taps > 0 ? sampling_kernels().blend(
                       map, {offsets.in(scratch), weights.in(scratch), taps, 1, channels}, out)
                 : void(std::fill_n(out, channels, 0.0F));
      }
    }
  }

  void run(const Frame& frame) const {
    // Tasks must not throw, so bad regions are refused first.
    for (int64_t region = 0; region < count; ++region) {
      axes_of(frame, region);
      check_region_image(static_cast<double>(frame.input<int64_t>(params.images)[region]), image[0]);
    }
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      for (int64_t region = parts[part].first; region < parts[part].end(); ++region)
        pool(frame, region, scratch);
    });
  }

  RoiAlignParams params;
  Shape image;
  int64_t count;
  Parts parts;
  ScratchArray<BinShare> rows, columns;
  ScratchArray<int64_t> offsets;
  ScratchArray<float> weights;
  ParallelFor parallel_for;
};

Call bind_roi_align(const BindRequest& request) {
  return call_of(RoiAlign(request), "roi align");
}

}  // namespace

Ids lower_roi_align(Builder& builder, const Node& node, Packing& packing) {
  if (!node.is("RoiAlign") || builder.dtype(node.inputs[0]) != DType::float32) return {};
  const AlignOptions options(node.attrs);
  if (options.takes_max) return {};
  const RoiAlignParams params{
      packing.layout.enter(builder, node.inputs[0], 4), node.inputs[1],
      cast_to(builder, node.inputs[2], DType::int64),   options,
      node.attrs.get_int("output_height", 1),           node.attrs.get_int("output_width", 1)};
  return {packing.layout.leave(builder, ops::kRoiAlign.emit(builder, params).front())};
}

StepKinds region_steps() {
  return {{ops::kRoiAlign, bind_roi_align, infer_roi_align}};
}

}  // namespace planish::cpu
