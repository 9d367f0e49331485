#include "agents/policy.hpp"

#include <algorithm>
#include <array>

namespace planish::agents {
namespace {

// A context keeps this many bindings.
constexpr size_t kMaxSizes = 32;

// Any batch up to 256 takes at most three runs, and larger runs are no faster for each row.
constexpr std::array<size_t, 25> kDynamicSizes{2,  3,  4,  5,  6,  7,  8,  9,   10,  11,  12,  13, 14,
                                               15, 16, 32, 48, 64, 80, 96, 128, 160, 192, 224, 256};
// Past this a run has left the caches, and a larger one would only take more memory.
constexpr size_t kDynamicWorkspaceBytes = size_t{8} << 20;

std::vector<size_t> positions_in(const std::vector<RowInfo>& offered, const std::vector<RowInfo>& wanted,
                                 std::string_view role) {
  std::vector<size_t> positions;
  for (const RowInfo& info : wanted) {
    const auto found = std::ranges::find(offered, info);
    if (found == offered.end()) {
      refuse(ErrorCode::invalid_model, "the new model has no {} \"{}\" with rows of {}", role, info.name,
             type_of(info));
    }
    positions.push_back(found - offered.begin());
  }
  if (offered.size() != wanted.size()) {
    refuse(ErrorCode::invalid_model, "the new model has {} {}s, not {}", offered.size(), role, wanted.size());
  }
  return positions;
}

/// Ascending, with 1.
std::vector<size_t> distinct_sizes(std::vector<size_t> sizes) {
  sizes.push_back(1);
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  if (sizes.front() == 0 || sizes.back() > kMaxRows) {
    refuse(ErrorCode::invalid_option, "batch sizes must be from 1 to {}", kMaxRows);
  }
  if (sizes.size() > kMaxSizes) {
    refuse(ErrorCode::limit_exceeded, "at most {} batch sizes stay prepared, 1 among them; got {}", kMaxSizes,
           sizes.size());
  }
  return sizes;
}

}  // namespace

BatchRunner::BatchRunner(Policy policy, const Builder::Impl& interface, const Batching& batching)
    : policy_(std::move(policy)),
      context_(policy_->engine, batching.context),
      inputs_(positions_in(policy_->inputs, interface.inputs, "input")),
      outputs_(positions_in(policy_->outputs, interface.outputs, "output")),
      sizes_(distinct_sizes(batching.sizes)) {
  const bool is_row_by_row = !policy_->row_by_row_reason.empty();
  if (is_row_by_row) sizes_ = {1};
  for (const size_t size : sizes_) prepare(size);
  if (is_row_by_row) return;
  if (batching.kind == Batching::Kind::memoizing) sizes_.clear();
  if (batching.kind == Batching::Kind::dynamic) {
    // The next size takes at most twice the memory, and the arena is replaced while the old one still counts.
    const size_t room = std::min(kDynamicWorkspaceBytes, policy_->engine.options().workspace / 4);
    for (const size_t size : kDynamicSizes) {
      if (context_.workspace_bytes() > room) break;
      prepare(size);
      sizes_.push_back(size);
    }
  }
  std::ranges::reverse(sizes_);
}

void BatchRunner::prepare(size_t rows) {
  std::map<std::string, Shape> shapes;
  for (const size_t i : inputs_)
    shapes[policy_->engine.inputs()[i].name] = batch_shape(policy_->inputs[i], rows);
  context_.prepare(shapes);
}

size_t BatchRunner::next_size(size_t rows) const {
  const auto fitting = std::ranges::lower_bound(sizes_, rows, std::greater());
  return fitting == sizes_.end() ? rows : *fitting;
}

void BatchRunner::run(size_t rows, std::span<const Cursor> inputs, std::span<const Cursor> outputs) {
  for (size_t done = 0, size = 0; done < rows; done += size) {
    size = next_size(rows - done);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [column, first] = inputs[i];
      context_.set_input(inputs_[i], view_rows(policy_->inputs[inputs_[i]], column->row(first + done), size));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [column, first] = outputs[i];
      context_.set_output(outputs_[i], column->row(first + done), size * column->row_bytes());
    }
    context_.run();
    if (policy_->row_by_row_reason.empty()) continue;
    // The row shapes of such a model were never proved, and an output that is too short would leave stale
    // rows visible.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const RowInfo& info = policy_->outputs[outputs_[i]];
      const TensorView output = context_.output(outputs_[i]);
      if (output.dtype() == info.dtype && output.byte_size() == outputs[i].column->row_bytes()) continue;
      refuse(ErrorCode::run_failed, "output \"{}\" has rows of {}, but came out as {}", info.name,
             type_of(info), to_string(output.shape()));
    }
  }
}

}  // namespace planish::agents
