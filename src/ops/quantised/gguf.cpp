// DequantizePacked: the block formats of GGUF files. Each is given as the value of element i of a block.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

/// The fields of one block, by the byte at which they start.
struct Block {
  const uint8_t* bytes;

  float half(int at) const {
    return static_cast<float>(
        decode_minifloat(DType::float16, static_cast<uint16_t>(bytes[at] | bytes[at + 1] << 8)));
  }
  float single(int at) const {
    uint32_t bits = 0;
    for (int i = 4; i-- > 0;) bits = bits << 8 | bytes[at + i];
    return std::bit_cast<float>(bits);
  }
  int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }

  /// Code i of an array whose codes fill the lowest free bits of `span` bytes in turn, and when those bytes
  /// are full move on to the next `span`.
  int code(int at, int bits, int span, int i) const {
    const int per_span = span * 8 / bits;
    return bytes[at + i / per_span * span + i % span] >> (i % per_span / span * bits) & ((1 << bits) - 1);
  }
};

int five_bits(Block b, int at, int i) {
  return b.code(at + 4, 4, 16, i) + 16 * b.code(at, 1, 1, i);
}

/// Q4_K and Q5_K: each run of 32 has a 6-bit scale and a 6-bit offset, all of them packed in 12 bytes.
float scaled_run(Block b, int code, int i) {
  const int run = i / 32;
  const auto six_bits = [&](int which) {
    const int shared = b.bytes[4 + 4 * which + run % 4];
    return run < 4 ? shared % 64 : b.code(12, 4, 4, 4 * which + run % 4) + 16 * (shared / 64);
  };
  return b.half(0) * six_bits(0) * code - b.half(2) * six_bits(1);
}

float non_linear_level(int code) {
  constexpr std::array<int8_t, 16> kLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                           1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[code];
}

/// float4e2m1, except that its negative zero reads as zero.
double float4(int code) {
  return decode_minifloat(DType::float4e2m1, static_cast<uint16_t>(code)) + 0.0;
}

float q2_k(Block b, int i) {
  const int run = b.bytes[i / 16];
  const int offset = run >> 4;
  return b.half(80) * (run & 15) * b.code(16, 2, 32, i) - b.half(82) * offset;
}

float q3_k(Block b, int i) {
  const int scale = b.code(96, 4, 8, i / 16) + 16 * b.code(104, 2, 4, i / 16) - 32;
  return b.half(108) * scale * (b.code(32, 2, 32, i) + 4 * b.code(0, 1, 32, i) - 4);
}

float q6_k(Block b, int i) {
  return b.half(208) * b.signed_byte(192 + i / 16) * (b.code(0, 4, 64, i) + 16 * b.code(128, 2, 32, i) - 32);
}

float iq4_xs(Block b, int i) {
  const int scale = b.code(4, 4, 1, i / 32) + 16 * b.code(2, 2, 1, i / 32) - 32;
  return b.half(0) * scale * non_linear_level(b.code(8, 4, 16, i));
}

// A byte is a fraction of 256 whose digits in base 3 are the codes. Spans of 32, 16 and 4 bytes follow one
// another.
float tq1_0(Block b, int i) {
  const auto [first_byte, span] = i < 160 ? std::pair(0, 32) : i < 240 ? std::pair(32, 16) : std::pair(48, 4);
  const int place = i - 5 * first_byte;
  int fraction = b.bytes[first_byte + place % span];
  for (int digit = 0; digit < place / span; ++digit) fraction = fraction * 3 % 256;
  const int code = fraction * 3 / 256;
  return b.half(52) * (code - 1);
}

float mxfp4(Block b, int i) {
  return static_cast<float>(std::ldexp(float4(b.code(1, 4, 16, i)), b.bytes[0] - 127));
}

// The scale is a float8e4m3fn with its sign bit ignored; the pattern that would be NaN counts as zero, or
// with the sign bit as the number that continues the series.
float nvfp4(Block b, int i) {
  const uint8_t bits = b.bytes[i / 16];
  double scale = decode_minifloat(DType::float8e4m3fn, bits & 127);
  if (std::isnan(scale)) scale = bits == 127 ? 0 : 480;
  return static_cast<float>(scale * float4(b.code(4, 4, 8, i)));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  float (*value)(Block, int);
};

constexpr auto kFormats = std::to_array<Format>({
    {"gguf:q1_0", 128, 18, [](Block b, int i) { return b.half(0) * (2 * b.code(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](Block b, int i) { return b.half(0) * (b.code(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](Block b, int i) { return b.half(0) * (b.code(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b, int i) { return b.half(0) * b.code(4, 4, 16, i) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](Block b, int i) { return b.half(0) * (five_bits(b, 2, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](Block b, int i) { return b.half(0) * five_bits(b, 4, i) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](Block b, int i) { return b.half(0) * b.signed_byte(2 + i); }},
    {"gguf:q8_1", 32, 36, [](Block b, int i) { return b.half(0) * b.signed_byte(4 + i); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](Block b, int i) { return scaled_run(b, b.code(16, 4, 32, i), i); }},
    {"gguf:q5_k", 256, 176,
     [](Block b, int i) { return scaled_run(b, b.code(48, 4, 32, i) + 16 * b.code(16, 1, 32, i), i); }},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](Block b, int i) { return b.single(0) * b.signed_byte(4 + i); }},
    {"gguf:iq4_nl", 32, 18, [](Block b, int i) { return b.half(0) * non_linear_level(b.code(2, 4, 16, i)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](Block b, int i) { return b.half(64) * (b.code(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
});

const Format& format_of(const Attributes& attrs) {
  const std::string_view name = attrs.get_string("format");
  const auto format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) {
    fail(ErrorCode::unsupported_operator, "the format '{}' is not supported{}", name,
         name.starts_with("gguf:iq") ? ": the IQ1, IQ2 and IQ3 formats need GGML's codebooks" : "");
  }
  return *format;
}

void infer_dequantize_packed(InferContext& ctx) {
  const Format& format = format_of(ctx.attrs());
  const DType dtype = dtype_from_code(ctx.attrs().get_int("output_dtype", 1));
  require(is_float(dtype) && bit_width(dtype) >= 16, "cannot dequantise to {}", dtype);
  require(ctx.dtype(0) == DType::uint8, "the packed data must be uint8, but is {}", ctx.dtype(0));
  const Ints& shape = ctx.attrs().get_ints("shape");
  require(!shape.empty() && shape.back() % format.elements == 0,
          "the shape must end in a multiple of the {} elements of a block, but is {}", format.elements,
          shape);
  ctx.set_dtype(0, dtype);
  ctx.set_shape(0, to_dims(shape));
  const int64_t bytes = element_count(shape) / format.elements * format.bytes;
  require(!differ(ctx.shape(0, 1)[0], bytes), "the shape {} takes {} bytes, but there are {}", shape, bytes,
          ctx.shape(0)[0]);
}

void run_dequantize_packed(KernelContext& ctx) {
  const Format& format = format_of(ctx.attrs());
  Tensor& y = ctx.output(0);
  Block block{ctx.input(0).data<uint8_t>()};
  std::vector<float> values(static_cast<size_t>(format.elements));
  for (int64_t first = 0; first < y.size(); first += format.elements, block.bytes += format.bytes) {
    for (int i = 0; i < format.elements; ++i) values[i] = format.value(block, i);
    convert(DType::float32, values.data(), y.dtype(), element_at(y, first), format.elements);
  }
}

}  // namespace

OpList gguf_operators() {
  return {{.name = "DequantizePacked",
           .since = 29,
           .attributes = "format output_dtype shape",
           .infer = infer_dequantize_packed,
           .run = run_dequantize_packed}};
}

}  // namespace planish
