#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planish/context.hpp"
#include "planish/error.hpp"
#include "planish/network.hpp"
#include "planish/precision.hpp"

namespace planish {

/// How far a build or load has come.
struct Progress {
  /// "parse", "normalise", "optimise", "lower", "read" or "done". More may be added.
  std::string_view stage{};
  /// From 0 to 1; an estimate.
  double fraction = 0;
};

/// Called on the thread that does the work. What it throws stops that work.
using ProgressCallback = std::function<void(const Progress&)>;

struct BuildOptions {
  /// Sizes for symbolic dimensions. A name that the model lacks is an error that lists the real ones.
  std::map<std::string, int64_t> dims{};
  /// One shape fixes an input. Three are its smallest, usual and largest: they guide the choice of kernels
  /// and size memory, and a shape outside them still runs.
  std::map<std::string, std::vector<Shape>> shapes{};
  /// "fp32", "bf16" or "fp16"; on a CPU also "int16", and on a GPU "tf32". Never lowered unasked.
  std::string precision = "fp32";
  /// One name is required; several are an order of fallback.
  std::vector<std::string> backend = {"cpu"};
  /// The cap on a context's working memory, in bytes.
  size_t workspace = size_t{4} << 30;
  /// False: no rewrites, and reference kernels only.
  bool optimize = true;
  /// Names from `optimizations` to switch off.
  std::vector<std::string> disable{};
  /// What to compile for, such as "avx2" and "neon", with no need for that hardware. Empty: this machine.
  std::vector<std::string> targets{};
  /// A folder of engines, keyed by content, options, target and release. Processes may share it.
  std::string cache{};
  ProgressCallback progress{};
  /// Nodes that stay in fp32 whatever else is asked for, by name or by a pattern such as "/head/*".
  std::vector<std::string> keep_fp32{};
  /// Lets a GPU backend time its algorithms during the build, and store the winners in the engine.
  bool tune = false;
  /// With these two, the build searches for the fastest engine whose error on the samples is within the
  /// budget, which is a fraction: 0.01 is 1%. See `Engine::precision_report`.
  std::vector<Sample> samples{};
  std::optional<double> max_error{};
  /// In place of the default measure of error.
  Metric metric{};
  /// What that search finds: a plan for each layer that is not fp32, by the name of its node; and for
  /// "int8-fixed", the lowest and highest value of each tensor.
  std::map<std::string, LayerPlan> layers{};
  std::map<std::string, std::pair<double, double>> ranges{};
};

struct LoadOptions {
  /// Uses the weights where they lie in the file, which is quicker and shares them between processes.
  /// The file must then be replaced only by a rename, as `Engine::save` does it.
  bool mmap = false;
  /// False: an engine that was not compiled for this machine and release is `incompatible_engine`.
  bool rebuild = true;
  ProgressCallback progress{};
  /// False: the compiled sections are ignored, and the engine is built from the model inside the file, with
  /// all the checks that a model gets. This is the way to open an engine file that is not trusted.
  bool use_compiled = true;
};

/// A backend that was passed over for the next in the list.
struct FallbackEvent {
  std::string backend{};
  ErrorCode code = ErrorCode::backend_unavailable;
  std::string cause{};
};

/// Takes the outputs of a run, or else what it threw. It is called on one of Planish's threads, and must
/// neither throw nor wait for another run.
using Completion = std::function<void(Outputs outputs, std::exception_ptr failure)>;

class RunQueue;
struct QueueOptions;

/// A compiled model. It never changes; copies are cheap, and any thread may use one.
class Engine {
 public:
  struct Impl;
  explicit Engine(std::shared_ptr<const Impl> impl);

  const std::vector<TensorInfo>& inputs() const;
  /// Inputs that have a default, because the model has an initializer of the same name. A run may feed them
  /// or not. The first run that feeds a new set of them builds a second engine for such runs.
  const std::vector<TensorInfo>& overridable_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// The index of an input counts through `inputs` and then `overridable_inputs`. These throw `invalid_input`
  /// if there is no such input or output.
  const TensorInfo& input(size_t index) const;
  size_t input_index(std::string_view name) const;
  size_t output_index(std::string_view name) const;

  /// Those that it was built with, but for `cache` and `progress`. Those of a search are replaced by what it
  /// found.
  const BuildOptions& options() const;
  /// Set if it was built within an error budget.
  const std::optional<PrecisionReport>& precision_report() const;
  /// The backend that runs it, and the instruction set or device.
  const std::string& backend() const;
  const std::string& target() const;
  /// Whether `load` had to compile it again from the model inside the file.
  bool rebuilt() const;
  std::vector<FallbackEvent> fallback_events() const;

  Context context(const ContextOptions& options = {}) const;
  /// Borrows a context from a bounded pool. If all are busy, callers are served in order, except that a short
  /// run does not wait for long ones.
  Outputs run(const std::vector<Input>& inputs, const RunOptions& options = {}) const;
  /// The same without waiting. The inputs are copied, and `poll` is not called.
  std::future<Outputs> run_async(const std::vector<Input>& inputs, const RunOptions& options = {}) const;
  void run_async(const std::vector<Input>& inputs, const RunOptions& options, Completion done) const;
  /// How many of those runs are in progress at once. 0 restores the default: one for each core, and at least
  /// two.
  void set_pool_size(size_t contexts) const;
  size_t pool_size() const;
  /// A queue of its own, which joins requests into batches: see planish/run_queue.hpp.
  RunQueue batched() const;
  RunQueue batched(const QueueOptions& options) const;

  /// Writes an engine file, atomically. The same build gives the same bytes.
  void save(const std::string& path, bool overwrite = true) const;
  std::vector<std::byte> serialize() const;
  /// Writes an ONNX model of one EPContext node, with the engine inside it or in a file beside it. It is
  /// reloaded, run and compared with this engine before it takes its name.
  void save_epcontext(const std::string& path, bool embed = true, bool overwrite = false) const;
  std::vector<std::byte> serialize_epcontext() const;

  /// For Planish's own use.
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Throws one error that lists every unsupported or invalid node.
Engine build(const Network& network, const BuildOptions& options = {});
/// From an engine, this builds the model inside it with these options.
Engine build(const Source& source, const BuildOptions& options = {});

/// Everything that would stop a build, all at once; empty if nothing would.
std::vector<Diagnostic> check(const Network& network, const BuildOptions& options = {});
std::vector<Diagnostic> check(const Source& source, const BuildOptions& options = {});

/// Opens an engine, and never writes. A model is built with the default options.
Engine load(const Source& source, const LoadOptions& options = {});

/// The names that `BuildOptions::disable` takes, in the order in which they act.
std::vector<std::string> optimizations(std::string_view backend = "cpu");

/// A build or load on a thread of its own. Destroying it cancels the work and waits for that thread.
class PendingEngine {
 public:
  class Impl;
  explicit PendingEngine(std::unique_ptr<Impl> impl);
  PendingEngine(PendingEngine&&) noexcept;
  PendingEngine& operator=(PendingEngine&&) noexcept;
  ~PendingEngine();

  Progress progress() const;
  /// Whether the work has ended, well or badly, after waiting at most this many seconds.
  bool wait_for(double seconds) const;
  /// Makes the work end with `ErrorCode::cancelled`.
  void cancel();
  /// Waits for the engine, or throws what the work threw.
  Engine get() const;

 private:
  std::unique_ptr<Impl> impl_;
};

PendingEngine build_async(Network network, BuildOptions options = {});
PendingEngine build_async(Source source, BuildOptions options = {});
PendingEngine load_async(Source source, LoadOptions options = {});

/// The release: "0.1.0".
std::string_view version();

}  // namespace planish
