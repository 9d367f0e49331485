// Runs the threads of a block as fibers.
#include "backends/cuda/emulator/simt.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/fixedsize_stack.hpp>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/cuda/emulator/device.hpp"
#include "base/poison.hpp"

uint3 threadIdx, blockIdx, blockDim;

namespace planish::cuda {
alignas(128) char shared_memory[emulator::kMaxSharedBytes];
}

namespace planish::emulator {
namespace {

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackBytes = kPoisons ? 256 << 10 : 64 << 10;

std::string name_of(Site site) {
  const std::string_view path = site.file;
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(site.line);
}

/// AddressSanitizer has to be told which stack a thread is on.
struct Stack {
  /// Goes on with a fiber on this stack, until that comes back.
  void resume(boost::context::fiber& fiber) {
    void* own_frames = nullptr;
#ifdef PLANISH_ADDRESS_SANITIZER
    __sanitizer_start_switch_fiber(&own_frames, bottom, bytes);
#endif
    fiber = std::move(fiber).resume();
    was_left(own_frames);
  }
  void was_left([[maybe_unused]] void* own_frames = nullptr) {
#ifdef PLANISH_ADDRESS_SANITIZER
    __sanitizer_finish_switch_fiber(own_frames, &bottom, &bytes);
#endif
  }

  const void* bottom = nullptr;
  size_t bytes = 0;
};

/// The fibers last from block to block, and each runs one thread of every block.
class Scheduler {
 public:
  static Scheduler& instance() {
    static Scheduler& scheduler = *new Scheduler();
    return scheduler;
  }

  void run_block(unsigned threads, const std::function<void()>& body) {
    while (threads_.size() < threads) add_thread();
    body_ = &body;
    block_ = {threads};
    warps_.resize((threads + kWarpSize - 1) / kWarpSize);
    for (unsigned i = 0; i < warps_.size(); ++i)
      warps_[i].meeting = {std::min(kWarpSize, threads - i * kWarpSize)};
    ready_.resize(threads);
    std::iota(ready_.begin(), ready_.end(), 0);
    for (unsigned i = 0; i < threads; ++i) threads_[i].exchanges = 0;
    run_ready_threads();

    // Those that still wait are woken with the fault, so that their stacks unwind.
    wake_stragglers(block_);
    for (Warp& warp : warps_) wake_stragglers(warp.meeting);
    run_ready_threads();
    if (fault_) throw Fault(*std::exchange(fault_, std::nullopt));
  }

  void converge(Scope scope, Site site) {
    Meeting& meeting = scope == Scope::block ? block_ : warps_[threadIdx.x / kWarpSize].meeting;
    if (!meeting.waiting.empty() && meeting.site.line != site.line)
      throw Fault("threads wait at both " + name_of(meeting.site) + " and " + name_of(site));
    meeting.site = site;
    meeting.waiting.push_back(threadIdx.x);
    if (meeting.waiting.size() == meeting.size) wake(meeting);
    yield();
    if (fault_) throw Fault(*fault_);
  }

  /// Two buffers take turns, so one meeting for each exchange is enough.
  float* exchange() { return warps_[threadIdx.x / kWarpSize].buffers[threads_[threadIdx.x].exchanges++ % 2]; }

 private:
  struct Meeting {
    unsigned size = 0;
    std::vector<unsigned> waiting{};
    Site site{};
  };
  struct Warp {
    Meeting meeting;
    float buffers[2][512];
  };
  struct Thread {
    boost::context::fiber fiber;
    Stack stack;
    unsigned exchanges = 0;
  };

  void add_thread() {
    namespace context = boost::context;
    context::fixedsize_stack allocator(kStackBytes);
    const context::stack_context stack = allocator.allocate();
    const auto serve = [this](context::fiber&& scheduler) {
      own_stack_.was_left();
      scheduler_ = std::move(scheduler);
      for (;; yield()) {
        try {
          if (!fault_) (*body_)();
        } catch (const Fault& fault) {
          if (!fault_) fault_ = fault.what();
        }
      }
      return std::move(scheduler_);
    };
    threads_.push_back(
        {{std::allocator_arg, context::preallocated(stack.sp, stack.size, stack), allocator, serve},
         {static_cast<char*>(stack.sp) - stack.size, stack.size}});
  }

  void yield() { own_stack_.resume(scheduler_); }

  /// A warp often runs far ahead of the others, as on a GPU, which is when a missing barrier shows.
  void run_ready_threads() {
    std::mt19937& order = scheduling_order();
    while (!ready_.empty()) {
      const auto draw = static_cast<uint32_t>(order());
      const size_t candidates = draw % 256 == 0 ? ready_.size() : std::min<size_t>(ready_.size(), 8);
      std::swap(ready_[ready_.size() - 1 - draw / 256 % candidates], ready_.back());
      Thread& thread = threads_[threadIdx.x = ready_.back()];
      ready_.pop_back();
      thread.stack.resume(thread.fiber);
    }
  }

  void wake(Meeting& meeting) {
    std::ranges::shuffle(meeting.waiting, scheduling_order());
    ready_.insert(ready_.end(), meeting.waiting.begin(), meeting.waiting.end());
    meeting.waiting.clear();
  }

  void wake_stragglers(Meeting& meeting) {
    if (!meeting.waiting.empty() && !fault_)
      fault_ = "deadlock: not every thread comes to " + name_of(meeting.site);
    wake(meeting);
  }

  std::vector<Thread> threads_;
  boost::context::fiber scheduler_;
  Stack own_stack_;
  const std::function<void()>* body_ = nullptr;
  std::vector<unsigned> ready_;
  Meeting block_;
  std::vector<Warp> warps_;
  std::optional<std::string> fault_;
};

size_t launched_shared_bytes = 0;

}  // namespace

void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, const std::function<void()>& thread) {
  constexpr size_t kGuardBytes = 256;
  char* const shared = cuda::shared_memory;
  const size_t guarded = std::min(shared_bytes + kGuardBytes, kMaxSharedBytes);
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, scheduling_order());
  blockDim = {threads, 1, 1};
  launched_shared_bytes = shared_bytes;
  for (const unsigned block : order) {
    blockIdx.x = block;
    unpoison(shared, kMaxSharedBytes);
    std::memset(shared, kUnset, guarded);
    poison_slack(shared, shared_bytes, kMaxSharedBytes);
    Scheduler::instance().run_block(threads, thread);
    unpoison(shared, kMaxSharedBytes);
    expect(std::all_of(shared + shared_bytes, shared + guarded,
                       [](char byte) { return byte == static_cast<char>(kUnset); }),
           "a block wrote past its shared memory");
  }
}

void converge(Scope scope, Site site) {
  Scheduler::instance().converge(scope, site);
}

void barrier(Scope scope, Site site) {
  if (threadIdx.x == 0) counts().barriers.insert(name_of(site));
  if (const std::string& missing = settings().missing_barrier; missing.empty() || missing != name_of(site))
    converge(scope, site);
}

float* warp_exchange() {
  return Scheduler::instance().exchange();
}

void fault(const char* what) {
  throw Fault(what);
}

void check_tile(const void* corner, size_t pitch_bytes, size_t row_bytes) {
  const auto offset = static_cast<size_t>(static_cast<const char*>(corner) - cuda::shared_memory);
  expect(offset < launched_shared_bytes && offset + 15 * pitch_bytes + row_bytes <= launched_shared_bytes,
         "a matrix of wmma is not in shared memory");
  expect(offset % 32 == 0 && pitch_bytes % 32 == 0,
         "each row of a matrix of wmma must start at a multiple of 32 bytes");
}

}  // namespace planish::emulator

float __shfl_xor_sync(unsigned lanes, float value, unsigned distance, const char* file, int line) {
  using namespace planish::emulator;
  expect(lanes == ~0U && distance < kWarpSize, "the emulator shuffles only among a whole warp");
  float* const values = warp_exchange();
  const unsigned lane = threadIdx.x % kWarpSize;
  values[lane] = value;
  converge(Scope::warp, {file, line});
  return values[lane ^ distance];
}
