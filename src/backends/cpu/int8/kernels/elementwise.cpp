// Elementwise kernels for int8: quantising, dequantising, adding and pooling.
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/int8/kernels/quantizer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

class Decoder {
 public:
  HWY_INLINE explicit Decoder(const QuantParams& quant_params)
      : scale_(splat(quant_params.scale)),
        zero_point_(hn::Set(Int32s(), quant_params.zero_point)),
        flip_(quant_params.flip) {}

  HWY_INLINE Vec operator()(const uint8_t* from, Whole /*io*/) const {
    return hn::ConvertTo(Floats(), load_bytes(Int32s(), from, flip_) - zero_point_) * scale_;
  }
  HWY_NOINLINE Vec operator()(const uint8_t* from, Part io) const {
    uint8_t bytes[kLanes] = {};
    std::memcpy(bytes, from, static_cast<size_t>(io.count));
    return (*this)(bytes, Whole());
  }

 private:
  Vec scale_;
  IntVec zero_point_;
  uint8_t flip_;
};

HWY_INLINE IntVec sums_at(const Sums& block, int64_t row, int64_t column) {
  const IntVec sums = load(block.sums + row * block.sums_stride + column);
  return (block.are_floats ? whole(hn::BitCast(Floats(), sums)) : sums) + load(block.offsets + column);
}

void to_int32(const Sums& given) {
  const Sums block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_vector(block.columns, [&](int64_t i, auto io) HWY_ATTR {
      io.store(hn::BitCast(Floats(), sums_at(block, row, i)),
               static_cast<float*>(block.out) + row * block.out_stride + i);
    });
  }
}

void to_floats(const Sums& given) {
  const Sums block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_vector(block.columns, [&](int64_t i, auto io) HWY_ATTR {
      const int64_t position = row * block.out_stride + i;
      Vec result =
          hn::ConvertTo(Floats(), sums_at(block, row, i)) * load(block.scales + i) + load(block.bias + i);
      if (block.residual != nullptr) result += io.load(block.residual + position);
      io.store(clamped(result, splat(block.clamp.low), splat(block.clamp.high)),
               static_cast<float*>(block.out) + position);
    });
  }
}

template <bool kAreFloats>
void to_bytes_from(const Sums& given) {
  Sums block = given;
  block.are_floats = kAreFloats;
  const Quantizer encoder(block.quant_params, block.clamp);
  for (int64_t row = 0; row < block.rows; ++row) {
    encoder.write(block.columns, static_cast<uint8_t*>(block.out) + row * block.out_stride,
                  [&](int64_t i, auto /*io*/) HWY_ATTR {
                    return fma(hn::ConvertTo(Floats(), sums_at(block, row, i)), load(block.scales + i),
                               load(block.bias + i));
                  });
  }
}

void to_int8(const Sums& block) {
  block.are_floats ? to_bytes_from<true>(block) : to_bytes_from<false>(block);
}

void quantise(const float* x, int64_t count, const QuantParams& quant_params, uint8_t* out) {
  const Vec scale = splat(quant_params.scale);
  Quantizer(quant_params).write(count, out, [&](int64_t i, auto io) HWY_ATTR {
    return io.load(x + i) / scale;
  });
}

void dequantise(const uint8_t* x, int64_t count, const QuantParams& quant_params, float* out) {
  const Decoder decode(quant_params);
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR { io.store(decode(x + i, io), out + i); });
}

Clamp range(const float* x, int64_t count) {
  Vec low = splat(0), high = splat(0);
  for_each_vector(count, [&](int64_t i, auto io) HWY_ATTR {
    const Vec values = io.load(x + i);
    low = at_most(low, values);
    high = at_least(high, values);
  });
  return {-max_lane(hn::Neg(low)), max_lane(high)};
}

void subtract_multiple(const int32_t* values, int32_t factor, int64_t count, int32_t* sums) {
  for (int64_t i = 0; i < count; i += kLanes)
    store(load(sums + i) - load(values + i) * hn::Set(Int32s(), factor), sums + i);
}

template <bool kMultiplies>
void combine(const uint8_t* a, const uint8_t* b, int64_t count,
             const std::array<QuantParams, 3>& quant_params, Clamp clamp, uint8_t* out) {
  const Decoder first(quant_params[0]), second(quant_params[1]);
  const Vec scale = splat(quant_params[2].scale);
  Quantizer(quant_params[2], clamp).write(count, out, [&](int64_t i, auto io) HWY_ATTR {
    const Vec x = first(a + i, io), y = second(b + i, io);
    return (kMultiplies ? x * y : x + y) / scale;
  });
}

void look_up(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* out) {
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  // A shuffle looks in 16 entries, so each sixteenth of the table answers for the values that fall in it.
  constexpr Bytes kTag;
  for (constexpr int64_t kStep = hn::MaxLanes(kTag); done + kStep <= count; done += kStep) {
    const auto values = hn::LoadU(kTag, x + done);
    const auto low = values & hn::Set(kTag, 15), high = hn::ShiftRight<4>(values);
    auto found = hn::Zero(kTag);
    PLANISH_UNROLL for (uint8_t part = 0; part < 16; ++part) found |= hn::IfThenElseZero(
        high == hn::Set(kTag, part), hn::TableLookupBytes(hn::LoadDup128(kTag, table + 16 * part), low));
    hn::StoreU(found, kTag, out + done);
  }
#endif
  for (; done < count; ++done) out[done] = table[x[done]];
}

void max_of(const uint8_t* const* pixels, int64_t count, int64_t channels, uint8_t flip, uint8_t* out) {
  int64_t done = 0;
  const auto find = [&](auto tag) HWY_ATTR {
    for (const auto lanes = static_cast<int64_t>(hn::Lanes(tag)); done + lanes <= channels; done += lanes) {
      auto peak = hn::Zero(tag);
      for (int64_t i = 0; i < count; ++i) peak = hn::Max(peak, load_bytes(tag, pixels[i] + done, flip));
      hn::StoreU(hn::Xor(peak, hn::Set(tag, flip)), tag, out + done);
    }
  };
  find(Bytes());
  find(hn::CappedTag<uint8_t, 8>());
  find(hn::CappedTag<uint8_t, 1>());
}

void mean_of(const uint8_t* const* pixels, int64_t count, int64_t channels, double divisor,
             const std::array<QuantParams, 2>& quant_params, uint8_t* out) {
  const Decoder decode(quant_params[0]);
  Quantizer(quant_params[1]).write(channels, out, [&](int64_t channel, auto io) HWY_ATTR {
    // Doubles hold these sums exactly.
    double sums[kLanes]{};
    HWY_ALIGN float values[kLanes];
    for (int64_t i = 0; i < count; ++i) {
      store(decode(pixels[i] + channel, io), values);
      PLANISH_VECTORISE for (int lane = 0; lane < kLanes; ++lane) sums[lane] += values[lane];
    }
    PLANISH_VECTORISE for (int lane = 0; lane < kLanes; ++lane) values[lane] =
        static_cast<float>(sums[lane] / divisor);
    return load(values) / splat(quant_params[1].scale);
  });
}

Int8Kernels make_table() {
  return {to_int32,          to_floats,      to_int8,       quantise, dequantise, range,
          subtract_multiple, combine<false>, combine<true>, look_up,  max_of,     mean_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Int8Kernels, int8_kernels)
}
#endif
