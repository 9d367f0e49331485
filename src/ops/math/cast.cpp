// Changes of element type.
#include <algorithm>
#include <charconv>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"

namespace planish {
namespace {

/// The fewest digits that read back as the same number, with no exponent.
template <class T>
std::string to_text(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
    // The smallest double has 324 decimal places.
    std::array<char, 352> digits;
    return {digits.data(),
            std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::fixed).ptr};
  } else {
    return std::to_string(value);
  }
}

void format_numbers(const Tensor& numbers, Tensor& strings) {
  const auto format = [&]<class T>(T) {
    const Tensor wide = converted(numbers, dtype_of<T>());
    std::ranges::transform(wide.values<T>(), strings.data<std::string>(), to_text<T>);
  };
  if (arithmetic_type(numbers.dtype()) == DType::float32) return format(float{});
  dispatch_wide(numbers.dtype(), format);
}

template <class T>
std::errc read_whole(std::string_view digits, T& value) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return end == digits.data() + digits.size() ? error : std::errc::invalid_argument;
}

void parse_number(std::string_view written, DType dtype, void* result, bool saturate) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::string_view digits = written.substr(0, written.find_last_not_of(kSpace) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kSpace), digits.size()));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);

  const auto store = [&]<class T>(T value) { convert(dtype_of<T>(), &value, dtype, result, 1, saturate); };
  if (!is_float(dtype)) {
    // A double would lose the low digits of large integers.
    if (int64_t value = 0; read_whole(digits, value) == std::errc()) return store(value);
    if (uint64_t value = 0; read_whole(digits, value) == std::errc()) return store(value);
  }
  double value = 0;
  const std::errc error = read_whole(digits, value);
  require(error != std::errc::invalid_argument, "cannot read '{}' as a number", written.substr(0, 80));
  if (error == std::errc::result_out_of_range) {
    const size_t exponent = digits.find_first_of("eE");
    const bool is_tiny = exponent != std::string_view::npos ? digits[exponent + 1] == '-'
                                                            : digits[digits.find_first_not_of("-0")] == '.';
    value = std::copysign(is_tiny ? 0 : HUGE_VAL, digits.starts_with('-') ? -1 : 1);
  }
  store(value);
}

// `convert` rounds up to a power of two, so the other modes first move each number to the power they want.
Tensor rounded_to_powers_of_two(const Tensor& x, bool to_nearest) {
  const double largest = decode_minifloat(DType::float8e8m0, 254);
  const double smallest = decode_minifloat(DType::float8e8m0, 0);
  const auto round = [&](double value) {
    const double size = std::abs(value);
    if (!(size <= largest)) return value;
    if (size < smallest) return 0.0;
    const double below = std::ldexp(1.0, std::ilogb(size));
    return to_nearest && size >= 1.5 * below ? 2 * below : below;
  };
  Tensor result(DType::float64, x.shape());
  map_elements<double>(result, round, x);
  return result;
}

void infer_cast(InferContext& ctx) {
  const DType to = dtype_from_code(ctx.attrs().get_int("to"));
  choice_of(ctx.attrs(), "round_mode", {"up", "down", "nearest"});
  require(!is_complex(to), "cannot cast to {}", to);
  require_type(ctx, 0, Takes::anything_comparable);
  ctx.set_dtype(0, to);
  ctx.set_shape(0, ctx.shape(0));
  if (to == DType::int64 || to == DType::int32)
    map_symbolic(ctx, [](std::span<const Dim> x) { return x[0]; });
}

void run_cast(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  const bool saturate = ctx.attrs().get_bool("saturate", true);
  const std::string_view mode = ctx.attrs().get_string("round_mode", "up");
  if (x.dtype() == y.dtype()) return convert(x, y);
  if (y.dtype() == DType::string) return format_numbers(x, y);
  if (x.dtype() == DType::string) {
    for (int64_t i = 0; i < x.size(); ++i) {
      count_work(1);
      parse_number(x.data<std::string>()[i], y.dtype(), element_at(y, i), saturate);
    }
  } else if (y.dtype() == DType::float8e8m0 && mode != "up") {
    convert(rounded_to_powers_of_two(x, mode == "nearest"), y, saturate);
  } else {
    convert(x, y, saturate);
  }
}

Ids expand_cast_like(Builder& builder, const Node& node) {
  const DType to = builder.dtype(node.inputs[1]);
  if (to == DType::undefined) throw Undetermined{};
  Attributes attrs = node.attrs;
  attrs.set({"to", to});
  return {builder.op("Cast", {node.inputs[0]}, attrs)};
}

void infer_bit_cast(InferContext& ctx) {
  const DType from = ctx.dtype(0);
  const DType to = dtype_from_code(ctx.attrs().get_int("to"));
  require(from != DType::string && to != DType::string, "cannot reinterpret strings");
  require(from == DType::undefined || bit_width(from) == bit_width(to),
          "cannot reinterpret the {} bits of {} as the {} of {}", bit_width(from), from, bit_width(to), to);
  ctx.set_dtype(0, to);
  ctx.set_shape(0, ctx.shape(0));
}

void run_bit_cast(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  Tensor& y = ctx.output(0);
  if (y.dtype() == DType::boolean || bit_width(y.dtype()) < 8) {
    // These have spare bits in memory, which must stay as their type prescribes.
    const DType holder = is_float(y.dtype()) ? DType::uint8 : y.dtype();
    convert(DType::uint8, x.raw(), holder, y.raw(), x.size());
    if (!is_float(y.dtype())) return;
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(y.raw()), y.byte_size())) {
      byte &= (1 << bit_width(y.dtype())) - 1;
    }
  } else {
    copy_elements(y.dtype(), x.raw(), y.raw(), x.size());
  }
}

}  // namespace

OpList cast_operators() {
  return {
      {.name = "Cast",
       .since = 6,
       .attributes = "round_mode>=24 saturate>=19 to",
       .infer = infer_cast,
       .run = run_cast,
       .traits = trait::elementwise},
      {.name = "CastLike",
       .since = 15,
       .inputs = {2},
       .attributes = "round_mode>=24 saturate>=19",
       .expand = expand_cast_like},
      {.name = "BitCast",
       .since = 26,
       .attributes = "to",
       .infer = infer_bit_cast,
       .run = run_bit_cast,
       .traits = trait::depends_on_type},
  };
}

}  // namespace planish
