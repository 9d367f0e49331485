// Kernels that go between bytes and numbers, an element at a time.
#include "backends/cpu/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/bytes.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

class Decoder {
 public:
  HWY_INLINE explicit Decoder(const Encoding& encoding)
      : scale_(splat(encoding.scale)),
        zero_point_(hn::Set(Int32s(), encoding.zero_point)),
        flip_(encoding.flip) {}

  HWY_INLINE Vec operator()(const uint8_t* from, Whole /*io*/) const {
    return hn::ConvertTo(Floats(), load_bytes(Int32s(), from, flip_) - zero_point_) * scale_;
  }
  HWY_NOINLINE Vec operator()(const uint8_t* from, Part io) const {
    uint8_t bytes[kLanes] = {};
    __builtin_memcpy(bytes, from, static_cast<size_t>(io.count));
    return (*this)(bytes, Whole());
  }

 private:
  Vec scale_;
  IntVec zero_point_;
  uint8_t flip_;
};

/// Rounds and saturates numbers that have been divided by their scale. NaN becomes the lowest.
class Encoder {
 public:
  HWY_INLINE explicit Encoder(const Encoding& encoding, Clamp clamp = {})
      : zero_point_(encoding.zero_point), flip_(encoding.flip) {
    const auto lowest = static_cast<float>(-zero_point_);
    low_ = HWY_MIN(HWY_MAX(clamp.low, lowest), lowest + 255);
    high_ = HWY_MIN(HWY_MAX(clamp.high, lowest), lowest + 255);
    low_ = HWY_MIN(low_, high_);
  }

  /// `value(i, Whole or Part)` gives the numbers from `i` on.
  template <class Source>
  HWY_INLINE void write(int64_t count, uint8_t* out, const Source& value) const {
    int64_t done = 0;
#if HWY_TARGET == HWY_AVX2
    // The packing instructions saturate, and do four vectors in half the time. They work within 128-bit
    // halves.
    const auto zero_point = _mm256_set1_epi16(static_cast<int16_t>(zero_point_));
    const auto low = _mm256_set1_epi8(static_cast<char>(_mm_cvtss_si32(_mm_set_ss(low_)) + zero_point_));
    const auto rounded = [&](int64_t i) HWY_ATTR {
      return _mm256_cvtps_epi32(at_most(value(i, Whole()), splat(high_)).raw);
    };
    const auto words = [&](int64_t i) HWY_ATTR {
      return _mm256_adds_epi16(_mm256_packs_epi32(rounded(i), rounded(i + kLanes)), zero_point);
    };
    for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
      const auto bytes = _mm256_max_epu8(_mm256_packus_epi16(words(done), words(done + 2 * kLanes)), low);
      const hn::Vec<Bytes> ordered{
          _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
      hn::StoreU(hn::Xor(ordered, hn::Set(Bytes(), flip_)), Bytes(), out + done);
    }
#endif
    for_each_vector(count - done,
                    [&](int64_t i, auto io) HWY_ATTR { put(value(done + i, io), out + done + i, io); });
  }

 private:
  HWY_INLINE void put(Vec x, uint8_t* to, Whole /*io*/) const {
    const hn::Rebind<uint8_t, Floats> bytes;
    const Vec bounded = hn::Min(hn::IfThenElse(x > splat(low_), x, splat(low_)), splat(high_));
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
    const auto rounded = hn::BitCast(hn::RebindToUnsigned<Floats>(), bounded + splat(12582912.0F));
    const auto offset = static_cast<uint8_t>(zero_point_ + flip_);
    hn::StoreU(hn::TruncateTo(bytes, rounded) + hn::Set(bytes, offset), bytes, to);
  }
  HWY_INLINE void put(Vec x, uint8_t* to, Part io) const {
    uint8_t bytes[kLanes];
    put(x, bytes, Whole());
    __builtin_memcpy(to, bytes, static_cast<size_t>(io.count));
  }

  int32_t zero_point_;
  uint8_t flip_;
  float low_, high_;
};

HWY_INLINE IntVec whole(Vec x) {
#if HWY_TARGET == HWY_AVX2
  // Highway's spends five more instructions on numbers out of range.
  return {_mm256_cvtps_epi32(x.raw)};
#else
  return hn::ConvertTo(Int32s(), x);
#endif
}

HWY_INLINE IntVec sums_at(const Sums& block, int64_t row, int64_t column) {
  const IntVec sums = load(block.sums + row * block.sums_stride + column);
  return (block.are_floats ? whole(hn::BitCast(Floats(), sums)) : sums) + load(block.offsets + column);
}

void to_integers(const Sums& given) {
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
  const Encoder encoder(block.encoding, block.clamp);
  for (int64_t row = 0; row < block.rows; ++row) {
    encoder.write(block.columns, static_cast<uint8_t*>(block.out) + row * block.out_stride,
                  [&](int64_t i, auto /*io*/) HWY_ATTR {
                    return fma(hn::ConvertTo(Floats(), sums_at(block, row, i)), load(block.scales + i),
                               load(block.bias + i));
                  });
  }
}

void to_bytes(const Sums& block) {
  block.are_floats ? to_bytes_from<true>(block) : to_bytes_from<false>(block);
}

void quantise(const float* x, int64_t count, const Encoding& encoding, uint8_t* out) {
  const Vec scale = splat(encoding.scale);
  Encoder(encoding).write(count, out, [&](int64_t i, auto io) HWY_ATTR { return io.load(x + i) / scale; });
}

void dequantise(const uint8_t* x, int64_t count, const Encoding& encoding, float* out) {
  const Decoder decode(encoding);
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

void add(const uint8_t* a, const uint8_t* b, int64_t count, const std::array<Encoding, 3>& encodings,
         Clamp clamp, uint8_t* out) {
  const Decoder first(encodings[0]), second(encodings[1]);
  const Vec scale = splat(encodings[2].scale);
  Encoder(encodings[2], clamp).write(count, out, [&](int64_t i, auto io) HWY_ATTR {
    return (first(a + i, io) + second(b + i, io)) / scale;
  });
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
             const std::array<Encoding, 2>& encodings, uint8_t* out) {
  const Decoder decode(encodings[0]);
  Encoder(encodings[1]).write(channels, out, [&](int64_t channel, auto io) HWY_ATTR {
    // Doubles hold these sums exactly.
    using Doubles = double __attribute__((vector_size(kLanes * sizeof(double))));
    using Singles = float __attribute__((vector_size(kLanes * sizeof(float))));
    Doubles sum{};
    Singles values;
    for (int64_t i = 0; i < count; ++i) {
      store(decode(pixels[i] + channel, io), reinterpret_cast<float*>(&values));
      sum += __builtin_convertvector(values, Doubles);
    }
    values = __builtin_convertvector(sum / divisor, Singles);
    return load(reinterpret_cast<const float*>(&values)) / splat(encodings[1].scale);
  });
}

ByteKernels make_table() {
  return {to_integers, to_floats,         to_bytes, quantise, dequantise,
          range,       subtract_multiple, add,      max_of,   mean_of};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(ByteKernels, byte_kernels)
}
#endif
