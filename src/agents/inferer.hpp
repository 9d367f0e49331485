#pragma once

#include <mutex>
#include <unordered_map>

#include "agents/noise.hpp"
#include "agents/policy.hpp"
#include "agents/turn.hpp"

namespace planish::agents {

/// What the caller neither gives nor gets, by position in the model's interface.
struct Hidden {
  std::vector<std::pair<size_t, NoiseSource>> noise;
  /// An input, and the output that gives its next value.
  std::vector<std::pair<size_t, size_t>> state;
};

/// The caller must hold a `Turn` on `busy`, except where a member says otherwise.
class Inferer::Impl {
 public:
  /// `interface` numbers the inputs and outputs for good: a model that is swapped in may order them
  /// otherwise.
  Impl(Policy interface, Policy policy, Batching batching, Hidden hidden);

  /// These never change, so they can be read without a `Turn`.
  const std::vector<RowInfo>& inputs() const { return inputs_; }
  const std::vector<RowInfo>& outputs() const { return outputs_; }

  const BatchRunner& runner() const { return runner_; }
  /// Counts swaps.
  uint64_t generation() const { return generation_; }
  void swap(Policy policy);

  /// Positions are among those that are not hidden.
  Inferer with_noise(size_t input, Noise noise) const;
  Inferer with_state(const std::vector<std::pair<size_t, size_t>>& pairs) const;

  /// Throws if there is state, and none for this agent.
  void check_begun(AgentId agent) const {
    if (!hidden_.state.empty()) find(agent);
  }
  void begin(AgentId agent);
  void end(AgentId agent);
  AgentState save(AgentId agent) const;
  void restore(AgentId agent, const AgentState& state);

  void reserve(size_t rows);
  /// Runs the rows from `first` on, one for each agent. Steps and state advance only if all of them succeed.
  void run(std::span<const AgentId> agents, size_t first, std::span<Column> inputs,
           std::span<Column> outputs);

  /// Attached queues are told when an agent ends. These need no `Turn`, since destructors call them and
  /// cannot fail.
  void attach(Queue* queue);
  void detach(Queue* queue);

  mutable std::atomic_flag busy;
  std::atomic_flag is_scheduled;

 private:
  struct Agent {
    uint64_t step = 0;
    /// Its rows of the recurrent inputs, end to end.
    std::vector<std::byte> state{};
  };

  const Agent& find(AgentId agent) const;
  void fill_hidden(std::span<const AgentId> agents);
  void advance(size_t rows);

  Policy interface_;
  Batching batching_;
  Hidden hidden_;
  BatchRunner runner_;
  uint64_t generation_ = 0;

  std::vector<RowInfo> inputs_;
  std::vector<RowInfo> outputs_;
  /// Their positions in the interface.
  std::vector<size_t> shown_inputs_;
  std::vector<size_t> shown_outputs_;

  /// One of each for every input and output of the interface; only the hidden ones' columns hold anything.
  std::vector<Column> input_columns_;
  std::vector<Column> output_columns_;
  std::vector<Cursor> input_cursors_;
  std::vector<Cursor> output_cursors_;

  std::unordered_map<AgentId, Agent> agents_;
  size_t state_bytes_ = 0;
  /// The agent of each row that is running.
  std::vector<Agent*> running_;

  std::mutex queues_mutex_;
  std::vector<Queue*> queues_;
};

}  // namespace planish::agents
