// Where the time of a run goes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "planish/engine.hpp"

namespace planish {

/// A node in the model's file.
struct SourceNode {
  int64_t index = -1;  ///< Position in its graph.
  std::string name{};
  std::string op{};
};

/// One kernel's work for one or more nodes. Figures are those of a whole run, so in a loop's body they are
/// sums over its turns.
struct ProfileStep {
  /// The operator after rewrites.
  std::string op{};
  /// The nodes whose work it does, in the file's order.
  std::vector<SourceNode> nodes{};
  std::string kernel{};
  /// It has no fast kernel.
  bool is_reference = false;
  std::vector<Shape> output_shapes{};
  size_t calls = 0;
  /// Of the direct method; 0 where the kernel does not count them.
  double flops = 0;
  /// Read and written, weights included.
  double bytes = 0;
  double median_seconds = 0;
  double fastest_seconds = 0;
  Device device = Device::cpu;
};

/// One call of a step. Times are in seconds, from the start of the run.
struct ProfileEvent {
  size_t step = 0;
  double start = 0;
  double duration = 0;
};

struct Profile {
  /// In the order in which they run.
  std::vector<ProfileStep> steps{};
  /// Of the fastest run.
  std::vector<ProfileEvent> timeline{};
  size_t runs = 0;
  /// Of whole runs, which include the cost of timing each step.
  double median_seconds = 0;
  double fastest_seconds = 0;
  /// The part of `median_seconds` that is in no step: control flow, binding, and handing values in and out.
  double between_steps_seconds = 0;
};

struct ProfileOptions {
  /// Runs are repeated for this long, at least three times and at most a thousand.
  double seconds = 1;
  /// Or exactly this many times.
  size_t runs = 0;
};

/// Runs once to warm up, and then times every step. It takes inputs as `Context::run` does. Each run
/// starts from the state that the context has now, and leaves it so.
Profile profile(Context& context, const std::vector<Input>& inputs, const ProfileOptions& options = {});

/// Where a step will run.
struct PlacedStep {
  std::string op{};
  std::vector<SourceNode> nodes{};
  Device device = Device::cpu;
};

/// The steps that a build for the first of `options.backend` would give, without needing its device. Views
/// and arithmetic on shapes are no steps. At some sizes a GPU leaves a step to the CPU, which `profile`
/// shows.
std::vector<PlacedStep> placement(const Network& network, const BuildOptions& options);

/// What one run asks of a GPU, once its shapes are not new.
struct DeviceTraffic {
  struct Copies {
    size_t count = 0;
    size_t bytes = 0;
  };

  /// The shapes that were counted at, in the order of the inputs.
  std::vector<Shape> input_shapes{};
  /// Of kernels and of calls to libraries, whether or not a CUDA graph replays them.
  size_t launches = 0;
  /// That the device's steps read and write, weights included.
  size_t bytes_moved = 0;
  Copies to_device{}, to_cpu{}, on_device{};
  /// How often the CPU waits for the device.
  size_t waits = 0;
};

/// Counts a run of the CUDA backend without a GPU, with inputs and outputs in the CPU's memory, at the sizes
/// in `options` or else at usual ones. The libraries are taken to accept every call, and computed values to
/// be zero. Throws if the model refuses those inputs, or has a Loop.
DeviceTraffic device_traffic(const Network& network, const BuildOptions& options);

/// The ceilings of a roofline plot.
struct MachineRates {
  /// Of an fp32 matrix product that stays in cache.
  double flops_per_second = 0;
  /// Read and written, streaming through more memory than caches hold.
  double bytes_per_second = 0;
};

/// Times the CPU backend's own kernels, for a moment, with 256 MiB of memory.
MachineRates measure_machine(const ContextOptions& options = {});

}  // namespace planish
