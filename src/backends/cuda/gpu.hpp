// All that the library knows of CUDA. A module that is loaded on demand implements it, and alone links
// NVIDIA's libraries.
#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/library_calls.hpp"
#include "base/function_ref.hpp"
#include "planish/error.hpp"
#include "planish/log.hpp"

namespace planish::cuda {

using Work = std::variant<Map, MultiplyAdd, Copy, Transposition, Concatenation, ChannelPadding, Gather, Blend,
                          Rows, RowNorm, SlidingWindow, Attention, SplitAttention, MergeChunks, CacheAppend,
                          Rotation, Gemm, IntegerEpilogue, LibraryCall>;

/// Work made ready for one stream.
struct Routine {
  /// Empty where a library has no algorithm for it. Returns false, with nothing queued, if a library now
  /// refuses the algorithm that it offered. Tensors and workspace must be aligned to 256 bytes, or for
  /// attention to 16.
  std::function<bool(const Operands&)> launch{};
  size_t workspace_bytes = 0;
  /// A library's name for it.
  std::string algorithm{};
};

/// Work is queued, and done in order.
class Stream {
 public:
  virtual ~Stream() = default;

  /// `choice` counts only for a library.
  virtual Routine prepare(const Work& work, const AlgorithmChoice& choice) = 0;
  /// Memory of the CPU's must stay as it is until the next wait. The copy is quickest if that is pinned.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void wait() = 0;
  /// For destructors: a failure is only logged.
  virtual void wait_quietly() noexcept = 0;
  /// Captures the launches that `work` makes as a CUDA graph, and returns what launches that.
  /// Empty if the capture was spoilt, as it is when another thread waits for the whole device.
  virtual std::function<void()> record(FunctionRef<void()> work) = 0;
};

class Gpu {
 public:
  virtual ~Gpu() = default;

  /// Aligned to 256 bytes. No queued work may still use either kind when it is let go.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Memory of the CPU's that the device can reach at the same address.
  virtual std::shared_ptr<void> allocate_pinned(size_t bytes) = 0;
  /// On the caller's `cudaStream_t`, or if that is null a new one.
  virtual std::unique_ptr<Stream> open_stream(void* callers) = 0;
  /// Readies this thread for the other calls. Throws if its current device is another.
  virtual void check_thread() = 0;
  /// False for one that only counts what it is asked to do.
  virtual bool computes() const { return true; }
};

/// The module does not link the library, so it is handed these.
struct Reporting {
  void (*throw_error)(ErrorCode, const std::string&);
  void (*write_log)(Severity, std::string_view);
};

/// The one symbol that the module exports.
struct Module {
  /// Comes first in every release: the rest holds only between a library and a module of the same code.
  const char* code_hash;
  /// The module reports every failure, from now on, through `reporting`, which must last.
  Gpu& (*open)(const Reporting& reporting);
};

}  // namespace planish::cuda
