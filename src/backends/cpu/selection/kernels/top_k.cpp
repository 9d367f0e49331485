// TopK by a running threshold. Elements that beat it are collected, and whenever they fill their buffer the
// best k are kept and the threshold rises. On a long line nearly every element then costs one comparison.
#include "backends/cpu/selection/kernels/top_k.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>

#include "backends/cpu/selection/kernels/sort_key.hpp"
#include "base/cancellation.hpp"

namespace planish::cpu {
namespace {

constexpr int64_t kSkippedAtOnce = 32;
// From here on, a radix sort beats comparisons.
constexpr int64_t kMinRadixSorted = 512;

/// The lower its key, the earlier an element comes in the result.
struct Candidate {
  uint64_t key;
  int64_t index;

  bool operator<(const Candidate& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

int64_t capacity_for(int64_t length, int64_t k) {
  return std::min(length, 2 * k + 4 * kSkippedAtOnce);
}

/// Stable, so candidates that are in the order of their indices keep it among equal keys. Returns which of
/// the two arrays holds the result.
Candidate* radix_sort(Candidate* from, Candidate* to, int64_t count, size_t key_bytes) {
  for (size_t shift = 0; shift < 8 * key_bytes; shift += 8) {
    count_work(count);
    std::array<int64_t, 256> starts{};
    for (const Candidate& candidate : std::span(from, count)) ++starts[candidate.key >> shift & 255];
    if (std::ranges::count(starts, count) > 0) continue;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (const Candidate& candidate : std::span(from, count))
      to[starts[candidate.key >> shift & 255]++] = candidate;
    std::swap(from, to);
  }
  return from;
}

/// Keeps the best k, in their order, and returns the worst of those.
Candidate keep_best(Candidate* candidates, int64_t count, int64_t k, Candidate* spare) {
  count_work(count);
  std::copy_n(candidates, count, spare);
  std::nth_element(spare, spare + k - 1, spare + count);
  const Candidate worst = spare[k - 1];
  for (int64_t i = 0, kept = 0; i < count; ++i) {
    candidates[kept] = candidates[i];
    kept += worst < candidates[i] ? 0 : 1;
  }
  return worst;
}

/// Whether every value of a block is plainly no better than the threshold. NaN on either side is not plain.
template <bool kTakesLargest, class T>
bool are_all_beaten(const T* block, T threshold) {
  int beaten = 0;
  for (int64_t i = 0; i < kSkippedAtOnce; ++i)
    beaten += kTakesLargest ? block[i] <= threshold : block[i] >= threshold;
  return beaten == kSkippedAtOnce;
}

/// For a small k, the best are kept in order, and each better element is moved into its place.
template <bool kTakesLargest, class T>
Candidate* select_few(const TopK& line) {
  const auto* const x = static_cast<const T*>(line.x);
  const int64_t k = line.k, stride = line.stride, length = line.length;
  auto* const best = reinterpret_cast<Candidate*>(line.scratch);
  const auto insert = [&](int64_t place, int64_t index) {
    const uint64_t key = key_of(x[index * stride]) ^ (kTakesLargest ? UINT64_MAX : 0);
    if (index >= k && key >= best[place].key) return;
    for (; place > 0 && key < best[place - 1].key; --place) best[place] = best[place - 1];
    best[place] = {key, index};
  };
  for (int64_t i = 0; i < k; ++i) insert(i, i);
  T threshold = x[best[k - 1].index * stride];
  for (int64_t next = k; next < length;) {
    const int64_t end = std::min(next + kSkippedAtOnce, length);
    if (stride == 1 && end - next == kSkippedAtOnce && are_all_beaten<kTakesLargest>(x + next, threshold))
      next = end;
    for (; next < end; ++next) {
      if (kTakesLargest ? x[next * stride] <= threshold : x[next * stride] >= threshold) continue;
      insert(k - 1, next);
      threshold = x[best[k - 1].index * stride];
    }
  }
  return best;
}

template <class T>
Candidate* select_many(const TopK& line) {
  const auto* const x = static_cast<const T*>(line.x);
  const int64_t capacity = capacity_for(line.length, line.k), stride = line.stride;
  const uint64_t flip = line.takes_largest ? UINT64_MAX : 0;
  auto* candidates = reinterpret_cast<Candidate*>(line.scratch);
  Candidate* const spare = candidates + capacity;

  int64_t count = 0, next = 0;
  for (; next < capacity; ++next) candidates[count++] = {key_of(x[next * stride]) ^ flip, next};
  while (count > line.k) {
    const Candidate worst = keep_best(candidates, count, line.k, spare);
    const T threshold = x[worst.index * stride];
    for (count = line.k; next < line.length && count + kSkippedAtOnce <= capacity;) {
      const int64_t end = std::min(next + kSkippedAtOnce, line.length);
      const bool skips = stride == 1 && end - next == kSkippedAtOnce &&
                         (line.takes_largest ? are_all_beaten<true>(x + next, threshold)
                                             : are_all_beaten<false>(x + next, threshold));
      for (; !skips && next < end; ++next) {
        candidates[count] = {key_of(x[next * stride]) ^ flip, next};
        count += candidates[count].key < worst.key ? 1 : 0;
      }
      next = end;
    }
  }

  if (count >= kMinRadixSorted) return radix_sort(candidates, spare, count, sizeof(T));
  std::sort(candidates, candidates + count);
  return candidates;
}

template <class T>
void top_k(const TopK& line) {
  constexpr int64_t kFew = 16;
  const auto* const x = static_cast<const T*>(line.x);
  const int64_t stride = line.stride;
  const Candidate* const candidates = (line.k > kFew        ? select_many<T>
                                       : line.takes_largest ? select_few<true, T>
                                                            : select_few<false, T>)(line);
  for (int64_t i = 0; i < line.k; ++i) {
    if (line.values != nullptr) static_cast<T*>(line.values)[i * stride] = x[candidates[i].index * stride];
    if (line.indices != nullptr) line.indices[i * stride] = candidates[i].index;
  }
}

}  // namespace

size_t top_k_scratch_bytes(int64_t length, int64_t k) {
  return 2 * static_cast<size_t>(capacity_for(length, k)) * sizeof(Candidate);
}

TopKKernel top_k_kernel(DType dtype) {
  switch (dtype) {
    case DType::float32:
      return top_k<float>;
    case DType::float64:
      return top_k<double>;
    case DType::int32:
      return top_k<int32_t>;
    case DType::int64:
      return top_k<int64_t>;
    default:
      return nullptr;
  }
}

}  // namespace planish::cpu
