// A run of nodes made ready for concrete shapes.
//
// Most models are one segment. One ends before a node whose output shapes need the contents of something
// computed in it. Values pass between segments, and to and from the caller, in slots; all else lives in the
// arena. With a device there is a second arena, in its memory, and a value that both sides read is in both.
#pragma once

#include "runtime/plan.hpp"

namespace planish {

class BindingMemory;
class DeviceQueue;

/// A value this small that follows from shapes alone is computed when binding, and never again. A shape rule
/// may also read the contents of an input of this size.
inline constexpr size_t kMaxPrecomputedBytes = 4096;

/// A node bound for one set of input facts, wherever its values lie. Segments share it.
struct BoundNode {
  std::vector<Fact> outputs;
  std::vector<size_t> output_bytes;
  /// Whether the outputs are constants, so that nothing is left to run.
  bool is_precomputed = false;
  /// With no `run`, the reference kernel does it, on the step's tensors.
  Call call{};
};

struct Step {
  const Node* node = nullptr;
  std::shared_ptr<const BoundNode> bound;
  /// Where its input and then its output addresses start in `Segment::addresses`.
  size_t first_address = 0;
  size_t input_count = 0;
  size_t bytes_touched = 0;
  std::vector<Value> reference_inputs;
  std::vector<Value> reference_outputs;
  Device device = Device::cpu;
};

struct Segment {
  /// A slot that it reads or fills.
  struct Port {
    ValueId id = kNoValue;
    DType dtype = DType::undefined;
    Shape shape;
    size_t bytes = 0;
    /// Of a slot that it reads, where some shape was worked out from them.
    Tensor contents{};
  };

  /// An address that is some way into a slot or, with no `slot`, into the arena.
  struct Link {
    size_t address;
    ValueId slot;
    size_t offset;
  };

  /// A result that could not be computed in its slot, such as a view of an input.
  struct Copy {
    size_t first_address;
    size_t bytes;
  };

  /// Steps on the device with none on the CPU between them. Once they repeat they are queued as one.
  struct CapturedGraph {
    size_t first_step = 0;
    size_t step_count = 0;
    bool has_run = false;
    std::function<void()> replay{};
  };

  /// What it has on a device.
  struct Offload {
    /// Part of a slot that goes to the device before the first step.
    struct Arrival {
      Link link;
      size_t bytes;
    };
    /// A result that leaves its arena after the last.
    struct Departure {
      Port port;
      size_t address;
    };

    void forget_recordings() {
      for (CapturedGraph& captured : captured_graphs) captured.replay = nullptr;
    }

    std::vector<Arrival> arrivals;
    std::vector<Departure> departures;
    std::vector<std::shared_ptr<void>> constants;
    std::vector<CapturedGraph> captured_graphs;
    std::vector<Link> arena_links;
    /// Of the arena, which starts with the scratch memory.
    size_t arena_bytes = 0, scratch_bytes = 0;
    const void* linked_arena = nullptr;
  };

  /// Whether the slots have the shapes, and where it matters the contents, that it was bound for.
  bool fits(std::span<const Value> slots) const;

  /// The index of the first node that it does not cover.
  size_t end = 0;
  std::vector<Port> reads;
  std::vector<Port> writes;
  std::vector<Step> steps;
  std::vector<Copy> copies;
  std::vector<void*> addresses;
  /// The bytes at each address; kept only if `kPoisons`.
  std::vector<size_t> extents;
  std::vector<Link> slot_links;
  std::vector<Link> arena_links;
  /// Values that were computed once and for all from shapes.
  std::vector<Tensor> constants;
  /// Scratch memory comes first, so that every step finds it in cache.
  size_t arena_bytes = 0;
  /// The arena that `addresses` now point into.
  const void* linked_arena = nullptr;
  Offload offload;
};

/// The device that a segment is bound for, if any.
struct DeviceTerms {
  DeviceQueue* queue = nullptr;
  size_t max_scratch = SIZE_MAX;
};

/// Binds as many nodes from `first` on as it can, given the slots' values. Returns null if the first node is
/// one that only running can tell the shapes of, or that handles strings, containers or subgraphs.
std::unique_ptr<Segment> bind_segment(const Plan& plan, size_t first, std::span<const Value> slots,
                                      size_t threads, bool may_read_contents, BindingMemory& memory,
                                      DeviceTerms device);

/// Rethrows the error with the node's name. A node that is invalid only for these inputs gives
/// `invalid_input`.
Error run_error(const Node& node, const Error& error);

}  // namespace planish
