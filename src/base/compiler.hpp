// What standard C++ cannot say. Each has a form for GCC and Clang, and a portable one for MSVC.
#pragma once

#include <cstdint>
#include <limits>

// Inline assembly is written only under this. Defining it as 0 lets GCC and Clang try the portable forms.
#ifndef PLANISH_GNU_EXTENSIONS
#ifdef __GNUC__
#define PLANISH_GNU_EXTENSIONS 1
#else
#define PLANISH_GNU_EXTENSIONS 0
#endif
#endif

#if defined(__x86_64__) || defined(_M_X64)
#define PLANISH_X86_64
#include <emmintrin.h>
#endif

#if PLANISH_GNU_EXTENSIONS
#define PLANISH_PRAGMA(text) _Pragma(#text)
#define PLANISH_UNROLL_BY(count) PLANISH_PRAGMA(GCC unroll count)
#define PLANISH_ALWAYS_INLINE __attribute__((always_inline))
#else
#define PLANISH_UNROLL_BY(count)
#define PLANISH_ALWAYS_INLINE
#endif

// For a plain loop whose iterations are independent, even where its output is one of its inputs.
#if !PLANISH_GNU_EXTENSIONS
#define PLANISH_VECTORISE
#elif defined(__clang__)
#define PLANISH_VECTORISE _Pragma("clang loop vectorize(assume_safety)")
#else
#define PLANISH_VECTORISE _Pragma("GCC ivdep")
#endif

namespace planish {

/// These two give the result in `result`, unless they return true.
inline bool add_overflows(int64_t a, int64_t b, int64_t& result) {
  result = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return ((a ^ result) & (b ^ result)) < 0;
}

inline bool multiply_overflows(int64_t a, int64_t b, int64_t& result) {
#if PLANISH_GNU_EXTENSIONS
  return __builtin_mul_overflow(a, b, &result);
#else
  result = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a == -1 ? b == std::numeric_limits<int64_t>::min() : a != 0 && result / a != b;
#endif
}

#if PLANISH_GNU_EXTENSIONS
#define PLANISH_PREFETCH(address, is_for_write, locality, hint) \
  __builtin_prefetch(address, is_for_write, locality)
#elif defined(PLANISH_X86_64)
#define PLANISH_PREFETCH(address, is_for_write, locality, hint) \
  _mm_prefetch(static_cast<const char*>(address), hint)
#else
#define PLANISH_PREFETCH(address, is_for_write, locality, hint) static_cast<void>(address)
#endif

PLANISH_ALWAYS_INLINE inline void prefetch(const void* line) {
  PLANISH_PREFETCH(line, 0, 3, _MM_HINT_T0);
}

/// For what is needed too late to earn a place in the first-level cache.
PLANISH_ALWAYS_INLINE inline void prefetch_to_l2(const void* line) {
  PLANISH_PREFETCH(line, 0, 2, _MM_HINT_T1);
}

/// A line that another core last used takes hundreds of cycles to come, and stores wait for it in turn.
PLANISH_ALWAYS_INLINE inline void prefetch_for_write(const void* line) {
  PLANISH_PREFETCH(line, 1, 3, _MM_HINT_T0);
}

#undef PLANISH_PREFETCH

/// Tells the core that this thread is only spinning.
inline void relax() {
#ifdef PLANISH_X86_64
  _mm_pause();
#elif defined(__aarch64__) && PLANISH_GNU_EXTENSIONS
  asm volatile("yield");
#endif
}

}  // namespace planish
