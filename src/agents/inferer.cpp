#include "agents/inferer.hpp"

#include <algorithm>

namespace planish::agents {
namespace {

bool is_named_as_next(std::string_view input, const std::string& output) {
  // PyTorch numbers an input whose name an output has taken; in NNEF the dot is an underscore.
  const size_t dot = input.find_last_not_of("0123456789");
  if (dot < input.size() - 1 && (input[dot] == '.' || input[dot] == '_') && input.substr(0, dot) == output)
    return true;
  if (input.ends_with("_in") && fmt::format("{}_out", input.substr(0, input.size() - 3)) == output)
    return true;
  return fmt::format("next_{}", input) == output;
}

}  // namespace

Inferer::Inferer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::vector<RowInfo>& Inferer::inputs() const {
  return impl_->inputs();
}

const std::vector<RowInfo>& Inferer::outputs() const {
  return impl_->outputs();
}

size_t Inferer::input_index(std::string_view name) const {
  return index_of(inputs(), name, "input", ErrorCode::invalid_input);
}

size_t Inferer::output_index(std::string_view name) const {
  return index_of(outputs(), name, "output", ErrorCode::invalid_input);
}

std::string Inferer::row_by_row_reason() const {
  const Turn turn(impl_->busy);
  return impl_->runner().policy()->row_by_row_reason;
}

std::vector<size_t> Inferer::split(size_t rows) const {
  const Turn turn(impl_->busy);
  std::vector<size_t> sizes;
  for (; rows > 0; rows -= sizes.back()) sizes.push_back(impl_->runner().next_size(rows));
  return sizes;
}

Inferer Inferer::with_epsilon(std::string_view name, Noise noise) const {
  const Turn turn(impl_->busy);
  return impl_->with_noise(index_of(inputs(), name, "input", ErrorCode::invalid_option), std::move(noise));
}

Inferer Inferer::with_state(const std::map<std::string, std::string>& pairs) const {
  std::vector<std::pair<size_t, size_t>> positions;
  for (const auto& [input_name, output_name] : pairs) {
    const size_t input = index_of(inputs(), input_name, "input", ErrorCode::invalid_option);
    const size_t output = index_of(outputs(), output_name, "output", ErrorCode::invalid_option);
    const RowInfo& to = inputs()[input];
    const RowInfo& from = outputs()[output];
    if (to.dtype != from.dtype || element_count(to.shape) != element_count(from.shape)) {
      refuse(ErrorCode::invalid_option, "output \"{}\" is {}, and cannot feed input \"{}\", which is {}",
             from.name, type_of(from), to.name, type_of(to));
    }
    if (std::ranges::count(positions, input, &std::pair<size_t, size_t>::first) > 0) {
      refuse(ErrorCode::invalid_option, "input \"{}\" is named twice", to.name);
    }
    positions.emplace_back(input, output);
  }
  const Turn turn(impl_->busy);
  return impl_->with_state(positions);
}

std::map<std::string, std::string> Inferer::find_state() const {
  std::map<std::string, std::string> pairs;
  for (const RowInfo& input : inputs()) {
    for (const RowInfo& output : outputs()) {
      if (input.dtype != output.dtype || input.shape != output.shape) continue;
      if (is_named_as_next(input.name, output.name) && !pairs.emplace(input.name, output.name).second) {
        refuse(ErrorCode::invalid_option, "several outputs could feed input \"{}\"; name the pairs",
               input.name);
      }
    }
  }
  return pairs;
}

void Inferer::begin_agent(AgentId agent) {
  const Turn turn(impl_->busy);
  impl_->begin(agent);
}

void Inferer::end_agent(AgentId agent) {
  const Turn turn(impl_->busy);
  impl_->end(agent);
}

AgentState Inferer::save_agent(AgentId agent) const {
  const Turn turn(impl_->busy);
  return impl_->save(agent);
}

void Inferer::restore_agent(AgentId agent, const AgentState& state) {
  const Turn turn(impl_->busy);
  impl_->restore(agent, state);
}

void Inferer::swap_model(const Builder& model) {
  const Turn turn(impl_->busy);
  impl_->swap(model.impl());
}

std::map<AgentId, Outputs> Inferer::infer(const std::map<AgentId, std::vector<Field>>& rows) {
  Batcher batcher(*this, rows.size());
  for (const auto& [agent, row] : rows) batcher.push(agent, row);
  const Results results = batcher.execute();
  std::map<AgentId, Outputs> answers;
  for (size_t position = 0; position < results.size(); ++position) {
    std::vector<Outputs::Entry> values;
    for (size_t i = 0; i < outputs().size(); ++i) {
      values.emplace_back(outputs()[i].name, Tensor(results.row(position, i)));
    }
    answers.emplace(results.agents()[position], std::move(values));
  }
  return answers;
}

}  // namespace planish::agents
