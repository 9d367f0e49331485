// Noise and state: filling the hidden inputs of a batch, and keeping its hidden outputs.
#include <algorithm>

#include "agents/inferer.hpp"
#include "agents/queue.hpp"

namespace planish::agents {

Inferer::Impl::Impl(Policy interface, Policy policy, Batching batching, Hidden hidden)
    : interface_(std::move(interface)),
      batching_(std::move(batching)),
      hidden_(std::move(hidden)),
      runner_(std::move(policy), *interface_, batching_),
      input_columns_(interface_->inputs.begin(), interface_->inputs.end()),
      output_columns_(interface_->outputs.begin(), interface_->outputs.end()),
      input_cursors_(input_columns_.size()),
      output_cursors_(output_columns_.size()) {
  for (const auto& [input, source] : hidden_.noise) input_cursors_[input] = {&input_columns_[input]};
  for (const auto& [input, output] : hidden_.state) {
    input_cursors_[input] = {&input_columns_[input]};
    output_cursors_[output] = {&output_columns_[output]};
    state_bytes_ += input_columns_[input].row_bytes();
  }
  const auto show_rest = [](const auto& all, const auto& cursors, auto& infos, auto& positions) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (cursors[i].column != nullptr) continue;
      infos.push_back(all[i]);
      positions.push_back(i);
    }
  };
  show_rest(interface_->inputs, input_cursors_, inputs_, shown_inputs_);
  show_rest(interface_->outputs, output_cursors_, outputs_, shown_outputs_);
}

void Inferer::Impl::swap(Policy policy) {
  runner_ = BatchRunner(std::move(policy), *interface_, batching_);
  ++generation_;
}

Inferer Inferer::Impl::with_noise(size_t input, Noise noise) const {
  Hidden hidden = hidden_;
  hidden.noise.emplace_back(shown_inputs_[input], NoiseSource(inputs_[input], std::move(noise)));
  return Inferer(std::make_shared<Impl>(interface_, runner_.policy(), batching_, std::move(hidden)));
}

Inferer Inferer::Impl::with_state(const std::vector<std::pair<size_t, size_t>>& pairs) const {
  Hidden hidden = hidden_;
  for (const auto& [input, output] : pairs)
    hidden.state.emplace_back(shown_inputs_[input], shown_outputs_[output]);
  return Inferer(std::make_shared<Impl>(interface_, runner_.policy(), batching_, std::move(hidden)));
}

const Inferer::Impl::Agent& Inferer::Impl::find(AgentId agent) const {
  static const Agent newcomer;
  const auto found = agents_.find(agent);
  if (found != agents_.end()) return found->second;
  if (hidden_.state.empty()) return newcomer;
  refuse(ErrorCode::invalid_input, "agent {} has no state; call begin_agent first", agent);
}

void Inferer::Impl::begin(AgentId agent) {
  agents_.insert_or_assign(agent, Agent{.state = std::vector<std::byte>(state_bytes_)});
}

void Inferer::Impl::end(AgentId agent) {
  agents_.erase(agent);
  const std::lock_guard lock(queues_mutex_);
  for (Queue* queue : queues_) queue->drop(agent);
}

AgentState Inferer::Impl::save(AgentId agent) const {
  const Agent& known = find(agent);
  const std::byte* next = known.state.data();
  std::vector<Outputs::Entry> values;
  for (const auto& [input, output] : hidden_.state) {
    const RowInfo& info = interface_->inputs[input];
    Tensor value(info.dtype, info.shape);
    std::copy_n(next, value.byte_size(), static_cast<std::byte*>(value.raw()));
    next += value.byte_size();
    values.emplace_back(info.name, std::move(value));
  }
  return {known.step, Outputs(std::move(values))};
}

void Inferer::Impl::restore(AgentId agent, const AgentState& state) {
  Agent restored{state.step};
  for (const auto& [input, output] : hidden_.state) {
    const RowInfo& info = interface_->inputs[input];
    const Tensor& value = state.values[info.name];
    check_field({info.name, value.view()}, info, input_columns_[input]);
    const auto* const bytes = static_cast<const std::byte*>(value.raw());
    restored.state.insert(restored.state.end(), bytes, bytes + value.byte_size());
  }
  if (state.values.size() != hidden_.state.size()) {
    refuse(ErrorCode::invalid_input, "an agent's state has {} values, got {}", hidden_.state.size(),
           state.values.size());
  }
  agents_.insert_or_assign(agent, std::move(restored));
}

void Inferer::Impl::reserve(size_t rows) {
  for (const auto& [input, source] : hidden_.noise) input_columns_[input].reserve(rows);
  for (const auto& [input, output] : hidden_.state) {
    input_columns_[input].reserve(rows);
    output_columns_[output].reserve(rows);
  }
  if (running_.size() < rows) running_.resize(rows);
}

void Inferer::Impl::run(std::span<const AgentId> agents, size_t first, std::span<Column> inputs,
                        std::span<Column> outputs) {
  const bool remembers = !hidden_.noise.empty() || !hidden_.state.empty();
  if (remembers) fill_hidden(agents);
  for (size_t i = 0; i < inputs.size(); ++i) input_cursors_[shown_inputs_[i]] = {&inputs[i], first};
  for (size_t i = 0; i < outputs.size(); ++i) output_cursors_[shown_outputs_[i]] = {&outputs[i], first};
  runner_.run(agents.size(), input_cursors_, output_cursors_);
  if (remembers) advance(agents.size());
}

void Inferer::Impl::fill_hidden(std::span<const AgentId> agents) {
  reserve(agents.size());
  for (size_t row = 0; row < agents.size(); ++row) {
    // With recurrent state, the agent already exists, or its row could not have been queued. With only noise,
    // it is created here.
    Agent& agent = *(running_[row] = &agents_[agents[row]]);
    for (const auto& [input, source] : hidden_.noise) {
      source.fill(agents[row], agent.step, input_columns_[input].row(row));
    }
    const std::byte* next = agent.state.data();
    for (const auto& [input, output] : hidden_.state) {
      Column& column = input_columns_[input];
      std::copy_n(next, column.row_bytes(), column.row(row));
      next += column.row_bytes();
    }
  }
}

void Inferer::Impl::advance(size_t rows) {
  for (size_t row = 0; row < rows; ++row) {
    Agent& agent = *running_[row];
    ++agent.step;
    std::byte* next = agent.state.data();
    for (const auto& [input, output] : hidden_.state) {
      next = std::copy_n(output_columns_[output].row(row), output_columns_[output].row_bytes(), next);
    }
  }
}

void Inferer::Impl::attach(Queue* queue) {
  const std::lock_guard lock(queues_mutex_);
  queues_.push_back(queue);
}

void Inferer::Impl::detach(Queue* queue) {
  const std::lock_guard lock(queues_mutex_);
  std::erase(queues_, queue);
}

}  // namespace planish::agents
