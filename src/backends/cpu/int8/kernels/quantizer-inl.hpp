// Quantises vectors of floats to 8 bits.
#if defined(PLANISH_ENCODER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_ENCODER_INL
#undef PLANISH_ENCODER_INL
#else
#define PLANISH_ENCODER_INL
#endif

#include "backends/cpu/int8/kernels/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

/// Rounds and saturates numbers that have been divided by their scale. NaN becomes the lowest.
class Quantizer {
 public:
  HWY_INLINE explicit Quantizer(const QuantParams& quant_params, Clamp clamp = {})
      : zero_point_(quant_params.zero_point), flip_(quant_params.flip) {
    const auto lowest = static_cast<float>(-zero_point_);
    low_ = HWY_MIN(HWY_MAX(clamp.low, lowest), lowest + 255);
    high_ = HWY_MIN(HWY_MAX(clamp.high, lowest), lowest + 255);
    low_ = HWY_MIN(low_, high_);
#ifdef PLANISH_X86
    zero_words_ = hn::Set(Int16s(), static_cast<int16_t>(zero_point_));
    low_bytes_ = hn::Set(Bytes(), static_cast<uint8_t>(_mm_cvtss_si32(_mm_set_ss(low_)) + zero_point_));
    flip_bytes_ = hn::Set(Bytes(), flip_);
#endif
  }

  /// `value(i, Whole or Part)` gives the numbers from `i` on.
  template <class Source>
  HWY_INLINE void write(int64_t count, uint8_t* out, const Source& value) const {
    int64_t done = 0;
#ifdef PLANISH_X86
    const auto words_at = [&](int64_t i)
                              HWY_ATTR { return words(value(i, Whole()), value(i + kLanes, Whole())); };
    for (; done + 4 * kLanes <= count; done += 4 * kLanes)
      hn::StoreU(bytes(words_at(done), words_at(done + 2 * kLanes)), Bytes(), out + done);
    if (done + 2 * kLanes <= count) {
      write_two(value(done, Whole()), value(done + kLanes, Whole()), out + done);
      done += 2 * kLanes;
    }
#endif
    for_each_vector(count - done,
                    [&](int64_t i, auto io) HWY_ATTR { put(value(done + i, io), out + done + i, io); });
  }

  /// The same for vectors that are to stay in registers.
  template <int kCount>
  HWY_INLINE void write(const Vec (&values)[kCount], uint8_t* out) const {
#ifdef PLANISH_X86
    if constexpr (kCount == 4)
      return hn::StoreU(bytes(words(values[0], values[1]), words(values[2], values[3])), Bytes(), out);
#endif
    PLANISH_UNROLL for (int v = 0; v + 1 < kCount; v += 2)
        write_two(values[v], values[v + 1], out + v * kLanes);
    if constexpr (kCount % 2 != 0) put(values[kCount - 1], out + (kCount - 1) * kLanes, Whole());
  }

  HWY_INLINE void write_two(Vec first, Vec second, uint8_t* out) const {
#ifdef PLANISH_X86
    const WordVec both = words(first, second);
    const hn::Half<Bytes> half;
    hn::StoreU(hn::LowerHalf(half, bytes(both, both)), half, out);
#else
    put(first, out, Whole());
    put(second, out + kLanes, Whole());
#endif
  }

 private:
#ifdef PLANISH_X86
  using Int16s = hn::ScalableTag<int16_t>;
  using WordVec = hn::Vec<Int16s>;
  using ByteVec = hn::Vec<Bytes>;

  // The packing instructions saturate, and take half the time. They work within blocks of 128 bits.
  HWY_INLINE WordVec words(Vec first, Vec second) const {
    const IntVec a = whole(at_most(first, splat(high_))), b = whole(at_most(second, splat(high_)));
    return hn::SaturatedAdd(WordVec{PLANISH_X86(packs_epi32)(a.raw, b.raw)}, zero_words_);
  }
  HWY_INLINE ByteVec bytes(WordVec first, WordVec second) const {
    const ByteVec mixed = hn::Max(ByteVec{PLANISH_X86(packus_epi16)(first.raw, second.raw)}, low_bytes_);
    constexpr int kBlocks = kLanes / 4;
    HWY_ALIGN static constexpr auto kOrder = [] {
      std::array<int32_t, kLanes> order{};
      for (int i = 0; i < kLanes; ++i) order[i] = i % kBlocks * 4 + i / kBlocks;
      return order;
    }();
    const IntVec ordered =
        hn::TableLookupLanes(hn::BitCast(Int32s(), mixed), hn::SetTableIndices(Int32s(), kOrder.data()));
    return hn::Xor(hn::BitCast(Bytes(), ordered), flip_bytes_);
  }

  WordVec zero_words_;
  ByteVec low_bytes_, flip_bytes_;
#endif

  HWY_INLINE void put(Vec x, uint8_t* to, Whole /*io*/) const {
    const hn::Rebind<uint8_t, Floats> tag;
    const Vec bounded = hn::Min(hn::IfThenElse(x > splat(low_), x, splat(low_)), splat(high_));
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
    const auto rounded = hn::BitCast(hn::RebindToUnsigned<Floats>(), bounded + splat(12582912.0F));
    const auto offset = static_cast<uint8_t>(zero_point_ + flip_);
    hn::StoreU(hn::TruncateTo(tag, rounded) + hn::Set(tag, offset), tag, to);
  }
  HWY_INLINE void put(Vec x, uint8_t* to, Part io) const {
    uint8_t all[kLanes];
    put(x, all, Whole());
    std::memcpy(to, all, static_cast<size_t>(io.count));
  }

  int32_t zero_point_;
  uint8_t flip_;
  float low_, high_;
};

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
