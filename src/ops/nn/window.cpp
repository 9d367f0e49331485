#include "ops/nn/window.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace planish {
namespace {

// Products of two such numbers, and sums of a few of those, cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

Ints checked(IntSpan values, std::string_view name, size_t count, int64_t least) {
  require(values.size() == count, "{} must have {} values, but is {}", name, count, values);
  for (const int64_t value : values) {
    require(value >= least && value <= kLargestSetting, "{} must lie between {} and {}, but is {}", name,
            least, kLargestSetting, values);
  }
  return {values.begin(), values.end()};
}

/// The least value allowed is also the default.
Ints setting(const Attributes& attrs, std::string_view name, size_t count, int64_t least) {
  const Ints& values = attrs.get_ints(name);
  return values.empty() ? Ints(count, least) : checked(values, name, count, least);
}

/// The size of a transposed convolution's result before pads trim it.
Dim untrimmed_size(const Window& window, size_t axis, const Dim& input_size) {
  return (input_size - 1) * window.strides[axis] + window.extent(axis) + window.output_padding[axis];
}

}  // namespace

Window Window::of_convolution(const Attributes& attrs, IntSpan kernel) {
  const size_t rank = kernel.size();
  require(rank > 0, "the window needs at least one axis");
  const Ints& stated = attrs.get_ints("kernel_shape");
  require(stated.empty() || std::ranges::equal(stated, kernel), "kernel_shape is {}, but the weights have {}",
          stated, kernel);
  Window window{.kernel = checked(kernel, "the kernel's shape", rank, 1),
                .strides = setting(attrs, "strides", rank, 1),
                .dilations = setting(attrs, "dilations", rank, 1),
                .pads = Ints(2 * rank)};
  const std::string_view auto_pad = attrs.get_string("auto_pad", "NOTSET");
  if (auto_pad == "NOTSET" || auto_pad.empty()) {
    window.pads = setting(attrs, "pads", 2 * rank, 0);
  } else if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
    window.padding = auto_pad == "SAME_UPPER" ? Padding::same_upper : Padding::same_lower;
  } else {
    require(auto_pad == "VALID", "auto_pad must be NOTSET, SAME_UPPER, SAME_LOWER or VALID, but is '{}'",
            auto_pad);
  }
  return window;
}

Window Window::of_transposed_convolution(const Attributes& attrs, IntSpan kernel) {
  Window window = of_convolution(attrs, kernel);
  window.is_transposed = true;
  window.output_padding = setting(attrs, "output_padding", window.rank(), 0);
  IntSpan stated = attrs.get_ints("output_shape");
  // Some exporters include batch and channels.
  if (stated.size() == window.rank() + 2) stated = stated.subspan(2);
  if (!stated.empty()) window.output_shape = checked(stated, "output_shape", window.rank(), 0);
  return window;
}

Window Window::of_pool(const Attributes& attrs) {
  require(!attrs.get_ints("kernel_shape").empty(), "needs the attribute kernel_shape");
  Window window = of_convolution(attrs, attrs.get_ints("kernel_shape"));
  // Under auto_pad the specification's formulas for both modes come to the same.
  window.ceil_mode = attrs.get_bool("ceil_mode") && window.padding == Padding::given &&
                     attrs.get_string("auto_pad", "") != "VALID";
  return window;
}

Dim Window::output_size(size_t axis, const Dim& input_size) const {
  const int64_t stride = strides[axis];
  const int64_t before = pads[axis];
  const int64_t after = pads[rank() + axis];
  if (!output_shape.empty()) return output_shape[axis];
  if (padding != Padding::given) return is_transposed ? input_size * stride : ceil_div(input_size, stride);
  if (is_transposed) return untrimmed_size(*this, axis, input_size) - before - after;

  const int64_t overhang = after + (ceil_mode ? stride - 1 : 0);
  const Dim count = floor_div(input_size + (before + overhang - extent(axis) + stride), stride);
  require(!count.is_constant() || count.value() >= 0,
          "a window of extent {} does not fit in a size of {} with pads of {} and {}", extent(axis),
          input_size, before, after);
  // Rounding up adds no window that would start past the input.
  return ceil_mode && overhang >= extent(axis) ? min(count, ceil_div(input_size + before, stride)) : count;
}

Shape Window::output_sizes(IntSpan input_sizes) const {
  Shape sizes(rank());
  for (size_t axis = 0; axis < rank(); ++axis) sizes[axis] = output_size(axis, input_sizes[axis]).value();
  return sizes;
}

Ints Window::resolved_pads(IntSpan input_sizes) const {
  Ints resolved = pads;
  if (padding == Padding::given && output_shape.empty()) return resolved;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const Dim input = input_sizes[axis];
    const Dim output = output_size(axis, input);
    const int64_t total = (is_transposed ? untrimmed_size(*this, axis, input) - output
                                         : max((output - 1) * strides[axis] + extent(axis) - input, 0))
                              .value();
    resolved[axis] = std::max<int64_t>(padding == Padding::same_upper ? total / 2 : total - total / 2, 0);
    resolved[rank() + axis] = total - resolved[axis];
  }
  return resolved;
}

void locate_taps(const Window& window, IntSpan pads, IntSpan image, IntSpan grid, int64_t first,
                 int64_t count, Ints& offsets) {
  const size_t rank = window.rank();
  Ints start(rank);
  for (size_t axis = rank; axis-- > 0; first /= grid[axis]) start[axis] = first % grid[axis];
  offsets.clear();
  Ints tap(rank);
  Ints position;
  do {
    position = start;
    for (int64_t i = 0; i < count; ++i, planish::advance(position, grid)) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < rank && offset >= 0; ++axis) {
        const int64_t at =
            position[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - pads[axis];
        offset = at >= 0 && at < image[axis] ? offset * image[axis] + at : -1;
      }
      offsets.push_back(offset);
    }
  } while (planish::advance(tap, window.kernel));
}

}  // namespace planish
