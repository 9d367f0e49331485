#include "backends/cpu/tasks.hpp"

#include "backends/cpu/simd/layout.hpp"
#include "base/os/os.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace planish::cpu {
namespace {

// Handing work to a spinning thread, and fetching its results from its cache, costs a few thousand cycles.
constexpr double kMinCyclesPerThread = 20'000;
// A few milliseconds, which leaves room for page faults and for estimates that are far too low.
constexpr double kMaxCyclesPerTask = 4e6;
constexpr int64_t kTasksPerThread = 8;
constexpr int64_t kMinOwnRows = 48;
constexpr double kMultiplyAddsPerCycle = 16;

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // Flush to zero, and denormals are zero.
uint64_t control_word() {
  return _mm_getcsr();
}
void set_control_word(uint64_t word) {
  _mm_setcsr(static_cast<unsigned>(word));
}
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR.FZ.
uint64_t control_word() {
  uint64_t word = 0;
  asm volatile("mrs %0, fpcr" : "=r"(word));
  return word;
}
void set_control_word(uint64_t word) {
  asm volatile("msr fpcr, %0" : : "r"(word));
}
#else
constexpr uint64_t kFlushBits = 0;
uint64_t control_word() {
  return 0;
}
void set_control_word(uint64_t /*word*/) {}
#endif

}  // namespace

size_t threads_for(double cycles, size_t available) {
  return static_cast<size_t>(std::clamp(cycles / kMinCyclesPerThread, 1.0, static_cast<double>(available)));
}

Parts Parts::for_threads(int64_t items, size_t threads, double cycles) {
  const int64_t for_balance = threads == 1 ? 1 : kTasksPerThread * static_cast<int64_t>(threads);
  return {items, std::max(for_balance, static_cast<int64_t>(cycles / kMaxCyclesPerTask))};
}

Call call_over_ranges(const BindRequest& request, std::string_view kernel, int64_t items, double cycles_each,
                      std::function<void(const Frame&, Range)> body) {
  const double cycles = static_cast<double>(items) * cycles_each;
  const size_t threads = threads_for(cycles, request.threads);
  return {
      .run =
          [parallel_for = ParallelFor(request, threads), parts = Parts::for_threads(items, threads, cycles),
           each = std::move(body)](const Frame& frame) {
            parallel_for.run(frame, parts.count(),
                             [&](int64_t part, std::byte* /*scratch*/) { each(frame, parts[part]); });
          },
      .kernel = std::string(kernel)};
}

bool skips_zeros(const BindRequest& request) {
  return request.node.attrs.get_bool("skips_zeros") && gemm_kernels().can_skip_zeros;
}

GemmBlocks::GemmBlocks(int64_t m, int64_t n, int64_t k, size_t available_threads, bool is_sparse) {
  const int64_t cache_floats = os::level2_cache_bytes() / kFloatBytes;
  const int64_t tile_columns =
      is_sparse && m >= kMinSparseRows ? kSparseColumns : gemm_kernels().tile_columns;
  // With fewer rows than a tile has, loading the weights is what takes the time.
  threads = threads_for(
      static_cast<double>(std::max(m, kTileRows)) * static_cast<double>(n * k) / kMultiplyAddsPerCycle,
      available_threads);
  const int64_t least_blocks = Parts::for_threads(INT32_MAX, threads).count();
  b_is_cached = k * n <= cache_floats / 4 && m >= 2 * kTileRows * least_blocks && m >= n;
  if (b_is_cached) {
    rows = Parts(m, std::max(least_blocks, ceil_div(m * (k + n), cache_floats / 4)), kTileRows);
    columns = Parts(n, 1);
    return;
  }
  // A slice of a block's rows stays in half the cache while the weights stream past, and its results in a
  // quarter.
  const int64_t most_rows =
      std::clamp<int64_t>(cache_floats / 2 / std::clamp<int64_t>(k, 1, kDepthBlock), kTileRows, 256);
  const int64_t unit = m < 4 ? std::max(4 * kPanel, 2 * tile_columns) : tile_columns;
  rows = Parts(m, ceil_div(m, most_rows + most_rows / 8));
  // A thread that keeps to its own rows from step to step seldom needs a line from another's cache.
  const auto team = static_cast<int64_t>(threads);
  if (m >= team * kMinOwnRows) rows = Parts(m, round_up(rows.count(), team));
  columns =
      Parts(n, std::max(ceil_div(least_blocks, rows.count()), ceil_div(rows.longest() * n, cache_floats / 4)),
            unit);
  if (count() < least_blocks / 2)
    rows = Parts(m, std::max(rows.count(),
                             std::min(m / (2 * kTileRows), ceil_div(least_blocks / 2, columns.count()))));
}

// Writing the word drains the pipeline, which an inner scope need not do.
FlushDenormals::FlushDenormals() : saved_(control_word()) {
  if ((saved_ & kFlushBits) != kFlushBits) set_control_word(saved_ | kFlushBits);
}
FlushDenormals::~FlushDenormals() {
  if ((saved_ & kFlushBits) != kFlushBits) set_control_word(saved_);
}

bool is_all_float(const BindRequest& request) {
  const auto is_float = [](const Fact* input) { return input == nullptr || input->dtype == DType::float32; };
  return request.outputs[0].dtype == DType::float32 && std::ranges::all_of(request.inputs, is_float);
}

}  // namespace planish::cpu
