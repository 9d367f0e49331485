// Operators that only move data, in any element type: as views where they can be, and otherwise as copies of
// boxes.
#include <cstring>

#include "backends/cpu/conv/phases.hpp"
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/common.hpp"
#include "ops/movement/geometry.hpp"

namespace planish::cpu {
namespace {

constexpr double kCopiedBytesPerCycle = 8;

/// Offsets and strides count elements.
struct Box {
  Shape shape{};
  Ints from_strides{};
  Ints to_strides{};
  int64_t from_offset = 0;
  int64_t to_offset = 0;
  size_t input = 0;
  size_t output = 0;

  /// Leaves as few axes as will do, and at least one.
  void simplify() {
    size_t kept = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      const bool merges = kept > 0 && from_strides[kept - 1] == from_strides[axis] * shape[axis] &&
                          to_strides[kept - 1] == to_strides[axis] * shape[axis];
      if (!merges) ++kept;
      shape[kept - 1] = merges ? shape[kept - 1] * shape[axis] : shape[axis];
      from_strides[kept - 1] = from_strides[axis];
      to_strides[kept - 1] = to_strides[axis];
    }
    for (Ints* list : {&shape, &from_strides, &to_strides}) {
      list->resize(kept);
      if (kept == 0) list->push_back(1);
    }
  }

  bool is_dense() const { return shape.size() == 1 && from_strides[0] == 1 && to_strides[0] == 1; }
};

Box whole_output(const BindRequest& request, Ints from_strides, int64_t from_offset = 0, size_t output = 0) {
  const Shape shape = request.output_shape(output);
  return {.shape = shape,
          .from_strides = std::move(from_strides),
          .to_strides = strides_of(shape),
          .from_offset = from_offset,
          .output = output};
}

void copy_box(const Box& box, DType dtype, Range part, const std::byte* from, std::byte* to) {
  const auto size = static_cast<int64_t>(element_size(dtype));
  from += (box.from_offset + part.first * box.from_strides[0]) * size;
  to += (box.to_offset + part.first * box.to_strides[0]) * size;
  const size_t rank = box.shape.size();
  if (box.is_dense()) {
    if (from != to && part.count > 0) std::memcpy(to, from, static_cast<size_t>(part.count * size));
    return;
  }
  std::array<int64_t, kMaxRank> shape;
  std::ranges::copy(box.shape, shape.begin());
  shape[0] = part.count;
  if (dtype != DType::float32 || rank < 2 || rank > 3 || box.from_strides[rank - 2] != 1 ||
      box.to_strides[rank - 1] != 1) {
    return strided_copy(dtype, IntSpan(shape.data(), rank), from, box.from_strides, to, box.to_strides);
  }
  for (int64_t i = 0; i < (rank == 3 ? shape[0] : 1); ++i) {
    gemm_kernels().transpose(reinterpret_cast<const float*>(from) + i * box.from_strides[0],
                             box.from_strides[rank - 1], shape[rank - 1], shape[rank - 2],
                             reinterpret_cast<float*>(to) + i * box.to_strides[0], box.to_strides[rank - 2]);
  }
}

/// The boxes must not overlap in their outputs.
Call copy_boxes(const BindRequest& request, std::vector<Box> boxes) {
  const DType dtype = request.inputs[0]->dtype;
  const size_t size = element_size(dtype);
  double bytes = 0;
  for (Box& box : boxes) {
    box.simplify();
    bytes += static_cast<double>(element_count(box.shape)) * static_cast<double>(size);
  }
  const bool all_dense = std::ranges::all_of(boxes, &Box::is_dense);
  std::vector<size_t> from_offsets;
  std::vector<size_t> to_offsets;
  for (const Box& box : boxes) {
    from_offsets.push_back(static_cast<size_t>(box.from_offset) * size);
    to_offsets.push_back(static_cast<size_t>(box.to_offset) * size);
  }
  const bool joins = request.node.is("Concat") || request.node.is("Pad");
  if (all_dense && !joins) return {.output_offsets = std::move(from_offsets)};

  const size_t threads = threads_for(bytes / kCopiedBytesPerCycle, request.threads);
  const int64_t shares = Parts::for_threads(INT32_MAX, threads, bytes / kCopiedBytesPerCycle).count();
  Call call{.kernel = "copy"};
  call.run = [=, parallel_for = ParallelFor(request, threads), list = std::move(boxes)](const Frame& frame) {
    parallel_for.run(frame, shares, [&](int64_t share, std::byte* /*scratch*/) {
      for (const Box& box : list) {
        const Parts parts(box.shape[0], shares, box.from_strides[0] == 1 ? kPanel : 1);
        if (share < parts.count())
          copy_box(box, dtype, parts[share], frame.input<std::byte>(box.input),
                   frame.output<std::byte>(box.output));
      }
    });
  };
  if (all_dense && request.node.is("Concat")) call.input_offsets = std::move(to_offsets);
  return call;
}

Call bind_transpose(const BindRequest& request) {
  Ints strides = permuted(strides_of(request.input_shape(0)), request.node.attrs.get_ints("perm"));
  if (request.node.attrs.get_ints("perm").empty()) std::ranges::reverse(strides);
  return copy_boxes(request, {whole_output(request, std::move(strides))});
}

Call bind_expand(const BindRequest& request) {
  return copy_boxes(
      request, {whole_output(request, broadcast_strides(request.input_shape(0), request.output_shape()))});
}

Call bind_slice(const BindRequest& request) {
  SourceBox source = slice_box(request.facts());
  return copy_boxes(request, {whole_output(request, std::move(source.strides), source.offset)});
}

Call bind_split(const BindRequest& request) {
  if (std::ranges::count(request.node.outputs, kNoValue) > 0) return {};
  const size_t axis = split_parts(request.facts()).axis;
  const Ints strides = strides_of(request.input_shape(0));
  std::vector<Box> boxes;
  int64_t start = 0;
  for (size_t i = 0; i < request.outputs.size(); start += request.output_shape(i++)[axis]) {
    boxes.push_back(whole_output(request, strides, start * strides[axis], i));
  }
  return copy_boxes(request, std::move(boxes));
}

Call bind_concat(const BindRequest& request) {
  const Ints strides = strides_of(request.output_shape());
  const size_t axis = normalise_axis(request.node.attrs.get_int("axis"), strides.size());
  std::vector<Box> boxes;
  int64_t start = 0;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Shape shape = request.input_shape(i);
    if (element_count(shape) == 0) {
      boxes.push_back({.shape = {0}, .from_strides = {1}, .to_strides = {1}, .input = i});
      continue;
    }
    boxes.push_back({.shape = shape,
                     .from_strides = strides_of(shape),
                     .to_strides = strides,
                     .to_offset = start * strides[axis],
                     .input = i});
    start += shape[axis];
  }
  return copy_boxes(request, std::move(boxes));
}

Call bind_pad(const BindRequest& request) {
  constexpr size_t kValue = 2;
  if (pad_mode(request.node.attrs) != PadMode::constant || request.outputs[0].dtype != DType::float32)
    return {};
  const bool has_value = request.has_input(kValue) && element_count(request.input_shape(kValue)) > 0;
  const std::vector<PadAxis> pads = pad_axes(request.facts());
  const Shape shape = request.input_shape(0);
  Box box{
      .shape = shape, .from_strides = strides_of(shape), .to_strides = strides_of(request.output_shape())};
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    if (pads[axis].before.value() < 0 || pads[axis].after.value() < 0) return {};
    box.to_offset += pads[axis].before.value() * box.to_strides[axis];
  }
  Call call = copy_boxes(request, {std::move(box)});
  call.run = [=, copy = std::move(call.run),
              count = element_count(request.output_shape())](const Frame& frame) {
    map_kernels().fill(has_value ? *frame.input(kValue) : 0, frame.output(), count);
    copy(frame);
  };
  return call;
}

void infer_interleave(InferContext& ctx) {
  const auto [inputs, strides, splits] = ops::kInterleave.params(ctx.node());
  Dims shape = ctx.shape(0, strides.size() + 2);
  for (size_t i = 0; i < strides.size(); ++i) shape[i + 1] = shape[i + 1] * strides[i];
  const std::vector<PhaseBox> pieces = phase_boxes(strides, splits);
  shape.back() = floor_div(shape.back(), element_count(pieces.front().sizes));
  ctx.set_shape(0, std::move(shape));
}

Call bind_interleave(const BindRequest& request) {
  const auto [inputs, strides, splits] = ops::kInterleave.params(request.node);
  const Ints output_strides = strides_of(request.output_shape());
  std::vector<Box> boxes;
  for (const PhaseBox& piece : phase_boxes(strides, splits)) {
    // The input is [batch, pixels..., phases..., channels], and the box has each phase after its own axis.
    Shape parts = request.input_shape(boxes.size());
    parts.back() = request.output_shape().back();
    parts.insert(parts.end() - 1, piece.sizes.begin(), piece.sizes.end());
    Box box{.to_strides = {output_strides.front()}, .input = boxes.size()};
    Ints order{0};
    for (int64_t axis = 1; axis <= std::ssize(strides); ++axis) {
      order.insert(order.end(), {axis, axis + std::ssize(strides)});
      box.to_strides.insert(box.to_strides.end(),
                            {output_strides[axis] * strides[axis - 1], output_strides[axis]});
      box.to_offset += piece.first[axis - 1] * output_strides[axis];
    }
    order.push_back(std::ssize(order));
    box.to_strides.push_back(1);
    box.shape = permuted(parts, order);
    box.from_strides = permuted(strides_of(parts), order);
    boxes.push_back(std::move(box));
  }
  return copy_boxes(request, std::move(boxes));
}

Call bind_gather(const BindRequest& request) {
  const Shape shape = request.input_shape(0);
  const AroundAxis source(shape, normalise_axis(request.node.attrs.get_int("axis", 0), shape.size()));
  const int64_t bytes = source.inner * static_cast<int64_t>(element_size(request.inputs[0]->dtype));
  const int64_t count = element_count(request.input_shape(1));
  const bool is_wide = request.inputs[1]->dtype == DType::int64;
  if (!is_wide && request.inputs[1]->dtype != DType::int32) return {};
  // An index out of range throws, so this stays on the caller's thread.
  const auto gather = [=](const Frame& frame) {
    auto* out = frame.output<std::byte>();
    for (int64_t outer = 0; outer < source.outer; ++outer) {
      for (int64_t i = 0; i < count; ++i, out += bytes) {
        count_work(bytes);
        const int64_t index =
            checked_index(is_wide ? frame.input<int64_t>(1)[i] : frame.input<int32_t>(1)[i], source.length);
        std::memcpy(out, frame.input<std::byte>(0) + (outer * source.length + index) * bytes,
                    static_cast<size_t>(bytes));
      }
    }
  };
  return {.run = gather, .kernel = "gather"};
}

}  // namespace

StepKinds movement_steps() {
  return {{"Transpose", bind_transpose}, {"Expand", bind_expand},
          {"Slice", bind_slice},         {"Split", bind_split},
          {"Concat", bind_concat},       {"Pad", bind_pad},
          {"Gather", bind_gather},       {ops::kInterleave, bind_interleave, infer_interleave}};
}

}  // namespace planish::cpu
