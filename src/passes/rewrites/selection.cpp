#include "passes/rewrites/selection.hpp"

#include "base/convert.hpp"
#include "ops/nn/window.hpp"

namespace planish {
namespace {

/// Counts bounds as Slice does.
Dim position_of(int64_t bound, const Dim& size) {
  if (bound >= INT32_MAX) return size;
  return bound < 0 ? max(size + std::max<int64_t>(bound, INT32_MIN), 0) : min(Dim(bound), size);
}

}  // namespace

ValueId Selection::of(Builder& builder, ValueId id, size_t axis) const {
  const auto along = static_cast<int64_t>(axis);
  if (indices != kNoValue) return builder.op("Gather", {id, indices}, {{"axis", along}});
  return builder.op("Slice", {id, builder.add_ints({start}), builder.add_ints({end}),
                              builder.add_ints({along}), builder.add_ints({step})});
}

bool Selection::is_narrow(const Builder& builder, const Dim& size) const {
  // A symbolic size is taken to be about that of a sentence.
  constexpr int64_t kUsualSize = 64;
  const int64_t whole = size.is_constant() ? size.value() : kUsualSize;
  const int64_t kept = indices != kNoValue
                           ? builder.shape(indices)[0].value()
                           : ceil_div((position_of(end, whole) - position_of(start, whole)).value(), step);
  return kept > 0 && kept <= whole - whole / 8 - 1;
}

bool Selection::is_at_an_end(const Builder& builder) const {
  if (indices == kNoValue) return (start == 0 && end == 1) || (start == -1 && end >= INT32_MAX);
  const Tensor* const listed = builder.constant(indices);
  return listed != nullptr && listed->size() == 1 && (to_int(*listed) == 0 || to_int(*listed) == -1);
}

CroppedWindow::CroppedWindow(const Builder& builder, const Node& convolution, const Selection& selection,
                             size_t axis)
    : spatial_axis(axis - 2), attrs(convolution.attrs) {
  const Dims& input = builder.shape(convolution.inputs[0]);
  Window window =
      Window::of_convolution(attrs, spatial_sizes(to_shape(builder.shape(convolution.inputs[1]))));
  if (window.padding != Window::Padding::given)
    window.pads = window.resolved_pads(to_shape(Dims(input.begin() + 2, input.end())));

  const Dim& size = builder.shape(convolution.output())[axis];
  const int64_t first = position_of(selection.start, size).value(), stride = window.strides[spatial_axis];
  const Dim count = ceil_div(position_of(selection.end, size) - first, selection.step);
  if (!count.is_non_negative() || count == 0) throw Undetermined{};
  window.strides[spatial_axis] = (Dim(stride) * selection.step).value();
  before = window.pads[spatial_axis] - first * stride;
  const Dim reach = (count - 1) * window.strides[spatial_axis] + window.extent(spatial_axis) - before;
  after = (reach - input[axis]).value();
  // Less than a stride of the input is left over in any case.
  if (after < 0 && -after < window.strides[spatial_axis]) after = 0;
  if (!(input[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0)).is_non_negative())
    throw Undetermined{};

  window.pads[spatial_axis] = std::max<int64_t>(before, 0);
  window.pads[window.rank() + spatial_axis] = std::max<int64_t>(after, 0);
  attrs.erase("auto_pad");
  attrs.set({"strides", window.strides});
  attrs.set({"pads", window.pads});
}

ValueId CroppedWindow::emit(Builder& builder, const Node& convolution) const {
  Node cropped = convolution;
  cropped.attrs = attrs;
  const Selection needed{.start = std::max<int64_t>(-before, 0), .end = after < 0 ? after : INT64_MAX};
  if (crops_input()) cropped.inputs[0] = needed.of(builder, cropped.inputs[0], spatial_axis + 2);
  return builder.copy(cropped, cropped.inputs).front();
}

}  // namespace planish
