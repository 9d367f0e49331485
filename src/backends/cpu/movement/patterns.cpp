// Operators that fill their output, and then set some of it.
#include <cstring>

#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

constexpr double kBytesPerCycle = 16;

int64_t output_element_bytes(const BindRequest& request) {
  return static_cast<int64_t>(element_size(request.outputs[0].dtype));
}

void fill_elements(DType dtype, const void* value, std::byte* to, int64_t count) {
  strided_copy(dtype, std::array{count}, value, std::array<int64_t, 1>{0}, to, std::array<int64_t, 1>{1});
}

/// All bits clear are not a zero in this one type.
bool has_plain_zero(const BindRequest& request) {
  return request.outputs[0].dtype != DType::float8e8m0;
}

Call bind_constant_of_shape(const BindRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  const Attributes& attrs = request.node.attrs;
  const int64_t size = output_element_bytes(request);
  return call_over_ranges(
      request, "fill", element_count(request.output_shape()), static_cast<double>(size) / kBytesPerCycle,
      [=, value = attrs.has("value") ? attrs.get_tensor("value") : Tensor::zeros(dtype, {})](
          const Frame& frame, Range part) {
        fill_elements(dtype, value.raw(), frame.output<std::byte>() + part.first * size, part.count);
      });
}

Call bind_trilu(const BindRequest& request) {
  const Shape shape = request.output_shape();
  if (!has_plain_zero(request) || (request.has_input(1) && (request.inputs[1]->dtype != DType::int64 ||
                                                            element_count(request.input_shape(1)) != 1)))
    return {};
  const int64_t rows = shape[shape.size() - 2], columns = shape.back(), size = output_element_bytes(request);
  const bool is_upper = request.node.attrs.get_bool("upper", true), has_diagonal = request.has_input(1);
  return call_over_ranges(
      request, "triangle", element_count(shape) / columns,
      static_cast<double>(columns * size) / kBytesPerCycle, [=](const Frame& frame, Range part) {
        const int64_t diagonal = std::clamp(has_diagonal ? *frame.input<int64_t>(1) : 0, -rows, columns);
        for (int64_t row = part.first; row < part.end(); ++row) {
          const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (is_upper ? 0 : 1), 0, columns);
          const Range left{row * columns * size, edge * size}, right{left.end(), (columns - edge) * size};
          const Range &kept = is_upper ? right : left, &cleared = is_upper ? left : right;
          std::memset(frame.output<std::byte>() + cleared.first, 0, cleared.count);
          std::memcpy(frame.output<std::byte>() + kept.first, frame.input<std::byte>(0) + kept.first,
                      kept.count);
        }
      });
}

Call bind_one_hot(const BindRequest& request) {
  const DType dtype = request.outputs[0].dtype, index_type = request.inputs[0]->dtype;
  if (index_type != DType::int64 && index_type != DType::int32) return {};
  const Shape shape = request.output_shape();
  const AroundAxis hot(shape, normalise_axis(request.node.attrs.get_int("axis", -1), shape.size()));
  const int64_t size = output_element_bytes(request), block = hot.length * hot.inner;
  // Ones are set while the zeros round them are still in cache.
  const int64_t at_once = ceil_div(int64_t{4096}, block);
  return call_over_ranges(
      request, "one hot", hot.outer, static_cast<double>(block * size) / kBytesPerCycle,
      [=](const Frame& frame, Range part) {
        const auto* const off = frame.input<std::byte>(2);
        for (int64_t outer = part.first, filled = outer; outer < part.end(); ++outer) {
          std::byte* const out = frame.output<std::byte>() + outer * block * size;
          if (outer == filled)
            fill_elements(dtype, off, out,
                          ((filled = std::min(outer + at_once, part.end())) - outer) * block);
          for (int64_t i = 0, at = outer * hot.inner; i < hot.inner; ++i, ++at) {
            const int64_t index =
                index_type == DType::int64 ? frame.input<int64_t>(0)[at] : frame.input<int32_t>(0)[at];
            if (index >= -hot.length && index < hot.length)
              std::memcpy(out + ((index < 0 ? index + hot.length : index) * hot.inner + i) * size, off + size,
                          size);
          }
        }
      });
}

/// Indices may repeat, and the last one wins, so this is one task.
Call bind_max_unpool(const BindRequest& request) {
  if (request.outputs[0].dtype != DType::float32 || request.inputs[1]->dtype != DType::int64) return {};
  const auto run = [count = element_count(request.input_shape(0)),
                    size = element_count(request.output_shape())](const Frame& frame) {
    const float* const values = frame.input(0);
    const auto* const indices = frame.input<int64_t>(1);
    float* const out = frame.output();
    std::memset(out, 0, size * sizeof(float));
    for (int64_t i = 0; i < count; ++i) {
      if (indices[i] < 0 || indices[i] >= size)
        fail(ErrorCode::invalid_node, "index {} is outside an output of {} elements", indices[i], size);
      out[indices[i]] = values[i];
    }
  };
  return {.run = run, .kernel = "scatter"};
}

/// Codes of 4 bits, along the last axis of bytes.
Call bind_unpack(const BindRequest& request) {
  const Shape shape = request.output_shape();
  if (request.node.attrs.get_int("bits", 0) != 4 || request.inputs[0]->dtype != DType::uint8 ||
      shape.back() % 2 != 0 ||
      normalise_axis(request.node.attrs.get_int("axis", -1), shape.size()) + 1 != shape.size())
    return {};
  return call_over_ranges(request, "unpack", element_count(shape) / 2, 2, [](const Frame& frame, Range part) {
    const auto* const packed = frame.input<uint8_t>(0);
    auto* const codes = frame.output<uint8_t>();
    for (int64_t i = part.first; i < part.end(); ++i) {
      const uint8_t both = packed[i];
      codes[2 * i] = both & 15;
      codes[2 * i + 1] = both >> 4;
    }
  });
}

}  // namespace

StepKinds pattern_steps() {
  return {{"ConstantOfShape", bind_constant_of_shape},
          {"Trilu", bind_trilu},
          {"OneHot", bind_one_hot},
          {"MaxUnpool", bind_max_unpool},
          {"Unpack", bind_unpack}};
}

}  // namespace planish::cpu
