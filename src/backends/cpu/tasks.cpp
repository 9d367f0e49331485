#include "backends/cpu/tasks.hpp"

#include "backends/cpu/simd/layout.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

constexpr int64_t kTasksPerThread = 8;

#ifdef PLANISH_X86_64
constexpr uint64_t kFlushBits = 0x8040;  // Flush to zero, and denormals are zero.
uint64_t control_word() {
  return _mm_getcsr();
}
void set_control_word(uint64_t word) {
  _mm_setcsr(static_cast<unsigned>(word));
}
#elif defined(__aarch64__) && PLANISH_GNU_EXTENSIONS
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
  return static_cast<size_t>(
      std::clamp(cycles / machine::kMinCyclesPerThread, 1.0, static_cast<double>(available)));
}

Parts Parts::for_threads(int64_t items, size_t threads, double cycles) {
  const int64_t for_balance = threads == 1 ? 1 : kTasksPerThread * static_cast<int64_t>(threads);
  return {items, std::max(for_balance, static_cast<int64_t>(cycles / machine::kMaxCyclesPerTask))};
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

// Writing the control word drains the pipeline, which an inner scope need not do.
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
