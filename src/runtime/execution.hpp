#pragma once

#include <algorithm>
#include <chrono>
#include <map>

#include "base/workers.hpp"
#include "ops/evaluate.hpp"
#include "runtime/accelerator.hpp"
#include "runtime/binding_memory.hpp"
#include "runtime/runner.hpp"
#include "runtime/workspace.hpp"

namespace planish {

/// What the executions of a graph and of all its subgraphs share.
struct Resources {
  Resources(const RunnerOptions& options, Accelerator* accelerator)
      : workers(options.threads, options.executor),
        workspace(options.workspace, options.allocator),
        seeds(std::make_shared<Seeds>(options.seed)),
        queue(accelerator != nullptr ? accelerator->open_queue(options.stream, options.workspace) : nullptr),
        device_cap(options.workspace) {}

  /// Only one segment runs at a time, and none leaves anything in the arena, so one serves them all.
  std::byte* arena_of(size_t bytes);
  std::byte* device_arena_of(size_t bytes);

  Workers workers;
  Workspace workspace;
  std::shared_ptr<Seeds> seeds;
  Workspace::Block arena;
  size_t arena_bytes = 0;
  std::vector<StepReport>* report = nullptr;
  std::chrono::steady_clock::time_point run_start;

  /// Null without a device.
  std::shared_ptr<DeviceQueue> queue;
  size_t device_cap;
  std::shared_ptr<void> device_arena;
  size_t device_arena_bytes = 0;
};

/// The state of running one plan: its slots, and the segments that it has bound.
class Execution final : public Environment {
 public:
  Execution(std::shared_ptr<const Plan> plan, Resources& resources);

  const Graph& graph() const { return plan_->graph(); }
  Value& slot(ValueId id) { return slots_[id]; }
  /// Has a value computed straight into this memory, where it can be.
  void set_destination(ValueId id, std::span<std::byte> memory) { destinations_[id] = memory; }

  /// They are added before the first run.
  std::vector<CachedPair>& caches() { return memory_.caches; }

  /// How a result that is computed on the device leaves its segment. By default it becomes a remote tensor.
  struct Departure {
    bool goes_to_cpu = false;
    /// The caller's memory on the device, if any.
    std::span<std::byte> destination{};
  };
  /// Only with a device.
  Departure& departure(ValueId id) { return departures_[id]; }

  void prepare();
  void run();

  std::vector<Value> run_subgraph(const Graph& subgraph, std::vector<Value> inputs) override;
  Tensor allocate(DType dtype, Shape shape) override;
  uint64_t next_seed(const Node& node) override { return resources_.seeds->next(node); }
  Value on_cpu(Value value) override;
  Tensor join_remote(std::span<const Value> parts, const Shape& shape) override;

 private:
  /// What a deferred node stands for, on inputs of which these facts hold.
  struct Expansion {
    std::vector<Fact> inputs;
    std::unique_ptr<Execution> execution;
  };

  /// What is known of starting at one node.
  struct Start {
    /// Most recently used first.
    std::vector<std::unique_ptr<Segment>> segments;
    std::vector<Expansion> expansions;
    /// For a dynamic call, with no elements.
    std::vector<Value> checked_inputs;
    bool is_dynamic = false;
    /// Whether its node could not be bound while its small inputs were remote.
    bool fetches_small_inputs = false;
  };

  struct Body {
    std::unique_ptr<Execution> execution;
    /// The pairs of this graph that its own stand for.
    std::vector<const CachedPair*> outer_caches{};
  };

  Segment* segment_at(size_t first, bool may_read_contents);
  std::unique_ptr<Segment> bind_within_cap(size_t first, bool may_read_contents);
  /// Makes sure that the slot holds the value in the CPU's memory.
  void fetch(ValueId id);
  /// Returns whether there were any.
  bool fetch_small_inputs(const Node& node);
  /// Puts remote tensors back in the slots from which they were fetched.
  void undo_fetches();
  void run_nodes();
  void open_slot(const Segment::Port& port);
  void open_cached_slot(const Segment::Port& port, const CachedPair& pair);
  void link(Segment& segment);
  void run_segment(Segment& segment);
  void run_step(Segment& segment, Step& step);
  void link_device_arena(Segment& segment);
  void send_inputs(Segment& segment);
  void run_on_device(Segment& segment, Step& step);
  void collect_results(Segment& segment);
  void run_dynamic(size_t index);
  Expansion expand(const Node& node, std::span<const Value> inputs);
  std::vector<Value> run_deferred(size_t index, std::span<const Value> inputs);
  std::vector<Value> run_as_body(std::vector<Value> inputs);
  std::vector<Value> inputs_of(const Node& node) const;
  /// Runs the node's shape rule, unless its inputs have the types and shapes that last passed.
  void check_new_inputs(size_t index);
  void evaluate_into_slots(size_t index);
  void release_if_done(ValueId id, size_t next_node);
  /// Empties a slot, and keeps its memory for reuse.
  void release(ValueId id);
  void report(StepReport entry, std::chrono::steady_clock::time_point start);

  std::shared_ptr<const Plan> plan_;
  Resources& resources_;
  std::vector<Value> slots_;
  std::vector<bool> is_computed_;
  std::vector<std::span<std::byte>> destinations_;
  std::vector<Departure> departures_;
  /// In this run: the remote tensors whose slots now hold copies.
  std::map<ValueId, Tensor> fetched_;
  std::vector<Start> starts_;
  BindingMemory memory_;
  std::vector<Body> bodies_;
};

}  // namespace planish
