// Pad, as copies of boxes.
#include "backends/cpu/movement/boxes.hpp"
#include "backends/cpu/steps.hpp"
#include "base/shape.hpp"
#include "ops/movement/geometry.hpp"

namespace planish::cpu {
namespace {

/// Neighbouring positions along one axis of a padded tensor, and where they come from.
struct PadRun {
  int64_t first, count, source, step;
};

std::vector<PadRun> pad_runs(PadMode mode, int64_t before, int64_t length, int64_t total) {
  std::vector<PadRun> runs;
  for (int64_t position = 0; position < total; position += runs.back().count) {
    if (position == before) {
      runs.push_back({position, length, 0, 1});
      continue;
    }
    const auto source_at = [&](int64_t offset) {
      return pad_source(mode, position + offset - before, length);
    };
    const int64_t room = (position < before ? before : total) - position;
    PadRun run{position, 1, source_at(0), room > 1 ? source_at(1) - source_at(0) : 0};
    while (run.count < room && source_at(run.count) == run.source + run.count * run.step) ++run.count;
    runs.push_back(run);
  }
  return runs;
}

/// One box for each way to pick a run along every axis.
Call bind_copying_pad(const BindRequest& request, PadMode mode, const std::vector<PadAxis>& pads,
                      const Box& kept) {
  constexpr size_t kMaxBoxes = 256;
  constexpr int64_t kMaxPad = 1 << 16;
  const Shape &shape = kept.shape, padded = request.output_shape();
  const Ints &from_strides = kept.from_strides, &to_strides = kept.to_strides;
  std::vector<Box> boxes{kept};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (padded[axis] - shape[axis] > kMaxPad) return {};
    const std::vector<PadRun> runs = pad_runs(mode, pads[axis].before.value(), shape[axis], padded[axis]);
    if (boxes.size() * runs.size() > kMaxBoxes) return {};
    for (const Box& whole : std::exchange(boxes, {})) {
      for (const PadRun& run : runs) {
        Box& box = boxes.emplace_back(whole);
        box.shape[axis] = run.count;
        box.from_strides[axis] *= run.step;
        box.from_offset += run.source * from_strides[axis];
        box.to_offset += run.first * to_strides[axis];
      }
    }
  }
  return copy_boxes(request, std::move(boxes));
}

Call bind_pad(const BindRequest& request) {
  constexpr size_t kValue = 2;
  std::vector<PadAxis> pads = pad_axes(request.facts());
  const Shape padded = request.output_shape();
  // What is left of the input once negative pads have cropped it.
  Box kept{.shape = request.input_shape(0),
           .from_strides = strides_of(request.input_shape(0)),
           .to_strides = strides_of(padded)};
  Shape& shape = kept.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = pads[axis].before.value(), after = pads[axis].after.value();
    if (before <= -shape[axis] || after <= -shape[axis]) return {};
    shape[axis] += std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    if (shape[axis] <= 0) return {};
    kept.from_offset -= std::min<int64_t>(before, 0) * kept.from_strides[axis];
    pads[axis] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
  }
  if (const PadMode mode = pad_mode(request.node.attrs); mode != PadMode::constant)
    return bind_copying_pad(request, mode, pads, kept);

  const bool has_value = request.has_input(kValue) && element_count(request.input_shape(kValue)) > 0;
  if (has_value ? request.inputs[kValue]->dtype != request.inputs[0]->dtype
                : request.inputs[0]->dtype == DType::float8e8m0)
    return {};
  // Each axis in turn has its two borders cut off what is left of the output.
  std::vector<Box> boxes;
  Box left{.shape = padded,
           .from_strides = Ints(shape.size()),
           .to_strides = strides_of(padded),
           .input = has_value ? kValue : Box::kZeros};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const auto& [first, count] :
         {std::pair{int64_t{0}, pads[axis].before.value()},
          std::pair{padded[axis] - pads[axis].after.value(), pads[axis].after.value()}}) {
      if (count == 0) continue;
      Box& border = boxes.emplace_back(left);
      border.shape[axis] = count;
      border.to_offset += first * left.to_strides[axis];
    }
    left.shape[axis] = shape[axis];
    left.to_offset += pads[axis].before.value() * left.to_strides[axis];
  }
  kept.to_offset = left.to_offset;
  boxes.push_back(std::move(kept));
  return copy_boxes(request, std::move(boxes));
}

}  // namespace

StepKinds pad_steps() {
  return {{"Pad", bind_pad}};
}

}  // namespace planish::cpu
