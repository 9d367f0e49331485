// GEMMs with weights of four or eight bits, read as they are stored. A group's codes are summed as they come,
// and its zero and scale applied once: scale * (sum of x * code - zero * sum of x).
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/block_quantized.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/unpacked_blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

// A panel, where that fits the registers.
constexpr int kWidth = HWY_MIN(kPanel / kLanes, 4);
// Codes are multiplied where they lie in their word, up to 65536 times too large.
constexpr float kLargestRow = 1e30F;
// The reciprocal of a smaller number would overflow.
constexpr float kMinRounded = 1e-36F;
// Weights are fetched this many cache lines ahead, which is about what memory delivers during the latency of
// one.
constexpr int64_t kAhead = 48 * kPanel;

HWY_INLINE GroupFactors copy_group(const float* x, float* out) {
  Vec sum = splat(0);
  PLANISH_UNROLL for (int64_t i = 0; i < kLongestGroup; i += kLanes) {
    store(load(x + i), out + i);
    sum += load(x + i);
  }
  return {1, sum_lanes(sum)};
}

HWY_INLINE GroupFactors round_group(const float* x, int8_t* out) {
  const hn::Rebind<int8_t, Floats> bytes;
  Vec sizes = splat(0);
  PLANISH_UNROLL for (int64_t i = 0; i < kLongestGroup; i += kLanes) sizes =
      hn::Max(sizes, hn::Abs(load(x + i)));
  const float largest = max_lane(sizes);
  const Vec factor = splat(largest > kMinRounded ? INT8_MAX / largest : 0);
  auto sum = hn::Zero(IntLanes());
  PLANISH_UNROLL for (int64_t i = 0; i < kLongestGroup; i += kLanes) {
    const auto rounded = hn::NearestInt(load(x + i) * factor);
    hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, out + i);
    sum += rounded;
  }
  const float scale = largest * (1.0F / INT8_MAX);
  return {scale, scale * sum_lanes(hn::ConvertTo(Floats(), sum))};
}

bool prepare(const BlockLayout& layout, const float* x, const BlockRows& rows) {
  Vec size = splat(0);
  for_each_vector(layout.depth, [&](int64_t i, auto io) HWY_ATTR { size += hn::Abs(io.load(x + i)); });
  if (!(sum_lanes(size) < kLargestRow)) return false;
  for (int64_t block = 0, index = 0; block < layout.blocks; ++block) {
    const int64_t end = HWY_MIN((block + 1) * layout.block, layout.depth);
    for (int64_t group = 0; group < layout.groups_per_block; ++group, ++index) {
      const int64_t first = block * layout.block + group * layout.group;
      const bool is_short = end - first < kLongestGroup;
      float padded[kLongestGroup];
      for (int64_t i = 0; is_short && i < kLongestGroup; ++i) padded[i] = first + i < end ? x[first + i] : 0;
      const float* const values = is_short ? padded : x + first;
      rows.factors[index] =
          rows.is_rounded ? round_group(values, reinterpret_cast<int8_t*>(rows.values) + index * layout.group)
                          : copy_group(values, reinterpret_cast<float*>(rows.values) + index * layout.group);
    }
  }
  return true;
}

/// One row of floats. A code is masked but not shifted down, and each place in a half word has its own sum.
template <int kBits>
struct FloatGroup {
  using Value = float;
  static constexpr int kRows = 1;

  static HWY_INLINE void sum(const float* x, int64_t /*row_stride*/, const uint32_t* codes, int64_t words,
                             Vec (&out)[1][kWidth]) {
    constexpr int kPlaces = 16 / kBits;
    Vec sums[kPlaces][kWidth];
    clear(sums);
    for (int64_t word = 0; word < words; ++word, codes += kPanel, x += 2 * kPlaces) {
      prefetch(codes + kAhead);
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        const Words whole = load(codes + v * kLanes);
        PLANISH_UNROLL for (int i = 0; i < 2 * kPlaces; ++i) {
          const int place = i % kPlaces;
          const Words code = hn::And(i < kPlaces ? whole : hn::ShiftRight<16>(whole),
                                     splat_word(((1U << kBits) - 1) << (place * kBits)));
          sums[place][v] = fma(to_floats(code), x[kBits == 8 ? i : i / 2 + i % 2 * 4], sums[place][v]);
        }
      }
    }
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      out[0][v] = sums[0][v];
      PLANISH_UNROLL for (int place = 1; place < kPlaces; ++place) out[0][v] =
          fma(sums[place][v], 1.0F / static_cast<float>(1 << (place * kBits)), out[0][v]);
    }
  }
};

/// Rows of int8. An 8-bit code is taken as two nibbles, since its products would not fit 16 bits.
template <class Sums, int kBits, int kHeight>
struct RoundedGroup {
  using Value = int8_t;
  static constexpr int kRows = kHeight;

  static HWY_INLINE void sum(const int8_t* x, int64_t row_stride, const uint32_t* codes, int64_t words,
                             Vec (&out)[kRows][kWidth]) {
    constexpr int kHigh = kBits == 8 ? kRows : 0;
    const Words mask = splat_word(0x0F0F0F0F);
    Words sums[kRows + kHigh][kWidth];
    clear(sums);
    const auto add_word = [&]() PLANISH_INLINE {
      prefetch(codes + kAhead);
      PLANISH_UNROLL for (int half = 0; half < 2; ++half) {
        Words nibbles[kWidth];
        PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
          const Words whole = load(codes + v * kLanes);
          nibbles[v] = hn::And(half == 0 ? whole : hn::ShiftRight<4>(whole), mask);
        }
        PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
          const Words values = splat_bytes(x + r * row_stride + (kBits == 4 ? 4 * half : 0));
          PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
            Words& partial = sums[r + half * kHigh][v];
            partial = Sums::add(partial, nibbles[v], values);
          }
        }
      }
      codes += kPanel, x += 32 / kBits;
    };
    if (constexpr int kWholeGroup = kLongestGroup * kBits / 32; kBits == 4 && words == kWholeGroup) {
      PLANISH_UNROLL for (int word = 0; word < kWholeGroup; ++word) add_word();
    } else {
      for (int64_t word = 0; word < words; ++word) add_word();
    }
    PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        Words total = Sums::total(sums[r][v]);
        if (kBits == 8) total += hn::ShiftLeft<4>(Sums::total(sums[r + kHigh][v]));
        out[r][v] = to_floats(total);
      }
    }
  }
};

template <class Group>
HWY_NOINLINE void multiply_tile(const Gemm& gemm, const BlockRows& rows, const BlockWeights& weights,
                                int64_t panel, int64_t row, int64_t column) {
  using Value = typename Group::Value;
  constexpr int kRows = Group::kRows;
  const BlockLayout layout = weights.layout;
  const int64_t words = layout.words_per_group();
  const int64_t groups = layout.groups(), scale_bytes = weights.scale_type == DType::float32 ? 4 : 2;
  const int64_t row_stride = rows.row_bytes / static_cast<int64_t>(sizeof(Value));
  const Value* x = reinterpret_cast<const Value*>(rows.values) + row * row_stride;
  const GroupFactors* factors = rows.factors + row * groups;
  const uint32_t* codes = weights.codes + panel * layout.words() * kPanel + column % kPanel;
  int64_t at = panel * layout.blocks * kPanel + column % kPanel;
  Vec totals[kRows][kWidth];
  clear(totals);
  for (int64_t group = 0, left = layout.groups_per_block; group < groups; ++group) {
    Vec sums[kRows][kWidth];
    Group::sum(x, row_stride, codes, words, sums);
    prefetch(static_cast<const char*>(weights.scales) + (at + kAhead / 2) * scale_bytes);
    PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
      const Vec scale = load_scales(weights, at + v * kLanes);
      const Vec zero = load_zeros(weights, at + v * kLanes);
      PLANISH_UNROLL for (int r = 0; r < kRows; ++r) {
        const GroupFactors& own = factors[r * groups + group];
        const Vec sum = sizeof(Value) == 1 ? sums[r][v] * splat(own.scale) : sums[r][v];
        totals[r][v] = add_group(totals[r][v], sum, own, zero, scale);
      }
    }
    x += layout.group;
    codes += words * kPanel;
    if (--left > 0) continue;
    left = layout.groups_per_block;
    at += kPanel;
  }
  column + kWidth* kLanes <= gemm.n ? store_whole_tile(gemm, row, column, totals)
                                    : store_tile(gemm, row, column, totals);
}

template <class Sums, int kBits>
void multiply_codes(const Gemm& gemm, const BlockRows& rows, const BlockWeights& weights,
                    int64_t first_panel) {
  // With eight or so sums under way, unpacking the codes is a small part of the work.
  using Tall = RoundedGroup<Sums, kBits, 16 / kBits>;
  for (int64_t column = 0; column < gemm.n; column += kWidth * kLanes) {
    const int64_t panel = first_panel + column / kPanel;
    int64_t row = 0;
    for (; rows.is_rounded && row + Tall::kRows <= gemm.m; row += Tall::kRows)
      multiply_tile<Tall>(gemm, rows, weights, panel, row, column);
    for (; row < gemm.m; ++row) {
      rows.is_rounded ? multiply_tile<RoundedGroup<Sums, kBits, 1>>(gemm, rows, weights, panel, row, column)
                      : multiply_tile<FloatGroup<kBits>>(gemm, rows, weights, panel, row, column);
    }
  }
}

template <class Sums>
void multiply(const Gemm& gemm, const BlockRows& rows, const BlockWeights& weights, int64_t first_panel) {
  (weights.layout.bits == 4 ? multiply_codes<Sums, 4> : multiply_codes<Sums, 8>)(gemm, rows, weights,
                                                                                 first_panel);
}

void widen(const BlockWeights& weights, int64_t panel, int64_t first, int64_t count, float* out) {
  const BlockLayout layout = weights.layout;
  const Words mask = splat_word((1U << layout.bits) - 1);
  const int word_shift = layout.bits == 4 ? 3 : 2;
  for (int64_t block = first / layout.block, done = 0; done < count; ++block) {
    const int64_t start = first + done - block * layout.block;
    const int64_t length = HWY_MIN(layout.block - start, count - done);
    const int64_t index = panel * layout.blocks + block;
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const Vec scale = load_scales(weights, index * kPanel + lane);
      const Vec zero = load_zeros(weights, index * kPanel + lane);
      const uint32_t* const codes = weights.codes + index * layout.words_per_block() * kPanel + lane;
      float* to = out + done * kPanel + lane;
      for (int64_t i = start; i < start + length; ++i, to += kPanel) {
        const Words word = load(codes + (i >> word_shift) * kPanel);
        store((to_floats(hn::And(hn::ShiftRightSame(word, layout.shift_of(i)), mask)) - zero) * scale, to);
      }
    }
    done += length;
  }
}

BlockKernels make_table() {
#if defined(PLANISH_X86) || HWY_TARGET == HWY_NEON
  if (has_dot_products()) return {prepare, multiply<DotSums>, multiply_unpacked<DotSums>, widen};
#endif
  return {prepare, multiply<PairSums>, multiply_unpacked<PairSums>, widen};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(BlockKernels, block_kernels)
}
#endif
