// The rows that wait for one inferer, laid out as the model reads them, and the results of those that ran.
#pragma once

#include "agents/agent_index.hpp"
#include "agents/inferer.hpp"

namespace planish::agents {

/// Throws `invalid_input` unless the field is one row of this input.
void check_field(const Field& field, const RowInfo& info, const Column& column);

/// The caller must hold a `Turn` on the inferer, except to construct or destroy it or to read its results.
class Queue {
 public:
  enum class Repeat : uint8_t { refuse, replace };

  Queue(const Inferer& inferer, size_t capacity);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  const Inferer& inferer() const { return inferer_; }
  std::atomic_flag& busy() const { return inferer_.impl().busy; }
  size_t size() const { return agents_.size() - spent_; }
  /// Of the row that has waited longest. There must be one.
  uint64_t oldest_ticket() const;

  /// A ticket is above 0, and tells the age of a row among those of several queues.
  void push(AgentId agent, Row row, Repeat repeat, uint64_t ticket = 1);
  void drop(AgentId agent);
  void clear();

  /// Adds the oldest rows to the results; or throws and keeps them. Before a push or a drop is followed by
  /// another run, the results must be forgotten.
  void run(size_t rows);

  void forget_results() { finished_.clear(); }
  std::span<const AgentId> finished() const { return finished_; }
  const Column& output(size_t index) const { return outputs_[index]; }

 private:
  static constexpr uint64_t kSpent = 0;

  void reserve(size_t rows);
  void reserve_results();
  void match_fields(AgentId agent, Row row);
  void compact();

  Inferer inferer_;
  std::vector<Column> inputs_;
  std::vector<AgentId> agents_;
  /// A row that has run or been dropped stays where it is for now, with the ticket `kSpent`.
  std::vector<uint64_t> tickets_;
  size_t spent_ = 0;
  size_t capacity_ = 0;
  AgentIndex index_;
  /// For each input, its field in the row that is being pushed.
  std::vector<const Field*> matched_;

  std::vector<Column> outputs_;
  std::vector<AgentId> finished_;
};

}  // namespace planish::agents
