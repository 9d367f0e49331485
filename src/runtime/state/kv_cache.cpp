#include "runtime/state/kv_cache.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.hpp"
#include "base/memory.hpp"
#include "runtime/accelerator.hpp"

namespace planish {
namespace {

int64_t head_count(const Shape& shape) {
  return product(shape, 0, shape.size() - 2);
}

int64_t sequence_count(const Shape& shape) {
  return shape.size() > 2 ? shape.front() : 1;
}

Tensor bytes_on_cpu(size_t count) {
  return {DType::uint8, {static_cast<int64_t>(count)}};
}

/// Whether anything reads more than its shape.
bool is_read(const Graph& graph, ValueId id, const Node* ignored = nullptr) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return &node != ignored && !node.is("Shape") && std::ranges::count(node.inputs, id) > 0;
  });
}

/// The If that captures `past` once and gives `present`, or null.
const Node* branching_between(const Graph& graph, ValueId past, ValueId present) {
  const auto found = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.is("If") && std::ranges::count(node.inputs, past) == 1 && node.inputs.front() != past &&
           std::ranges::count(node.outputs, present) > 0;
  });
  return found != graph.nodes.end() ? &*found : nullptr;
}

std::array<const Graph*, 2> branches_of(const Node& branching) {
  return {&branching.attrs.get_graph("then_branch"), &branching.attrs.get_graph("else_branch")};
}

/// What a branch calls the two.
std::pair<ValueId, ValueId> names_in(const Graph& branch, const Node& branching, ValueId past,
                                     ValueId present) {
  return {branch.inputs.at(std::ranges::find(branching.inputs, past) - branching.inputs.begin() - 1),
          branch.outputs.at(std::ranges::find(branching.outputs, present) - branching.outputs.begin())};
}

bool can_be_cached_in_branches(const Plan& plan, const Node& branching, ValueId past, ValueId present) {
  if (plan.accelerator() != nullptr || is_read(plan.graph(), past, &branching) ||
      is_read(plan.graph(), present))
    return false;
  bool is_extended = false;
  for (const Graph* branch : branches_of(branching)) {
    const auto [inner_past, inner_present] = names_in(*branch, branching, past, present);
    if (can_be_cached(*plan.subplan(*branch), inner_past, inner_present)) {
      is_extended = true;
    } else if (is_read(*branch, inner_past) || std::ranges::count(branch->outputs, inner_past) > 0) {
      return false;
    }
  }
  return is_extended;
}

}  // namespace

CacheLayout::CacheLayout(const Shape& shape, DType stored)
    : stored_(stored),
      heads_(head_count(shape)),
      size_(shape.back()),
      row_bytes_(stored == DType::int8 ? round_up(size_, 4) + 4
                                       : static_cast<int64_t>(size_ * element_size(stored))),
      header_bytes_(align_up(sequence_count(shape) * sizeof(int64_t))) {}

void CacheLayout::encode(DType dtype, const void* values, void* row) const {
  if (stored_ != DType::int8) return convert(dtype, values, stored_, row, size_);
  const std::span floats(static_cast<const float*>(values), size_);
  float largest = 0;
  for (const float x : floats) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : HUGE_VALF;
  // A row that is not finite comes back as NaN, which is 0 times infinity.
  const float scale = *static_cast<float*>(row) = largest / INT8_MAX;
  std::ranges::transform(floats, static_cast<int8_t*>(row) + sizeof scale, [=](float x) {
    return static_cast<int8_t>(std::isnormal(scale) ? x / scale + std::copysign(0.5F, x) : 0);
  });
}

void CacheLayout::decode(const void* row, DType dtype, void* values) const {
  if (stored_ != DType::int8) return convert(stored_, row, dtype, values, size_);
  const float scale = *static_cast<const float*>(row);
  std::ranges::transform(std::span(static_cast<const int8_t*>(row) + sizeof scale, size_),
                         static_cast<float*>(values),
                         [=](int8_t code) { return static_cast<float>(code) * scale; });
}

KvCache::KvCache(const Tensor& dense, DType stored, Workspace& workspace, std::shared_ptr<DeviceQueue> queue)
    : queue_(std::move(queue)),
      layout_(dense.shape(), stored),
      capacity_(round_up(dense.dim(-2), CacheLayout::kPageRows)) {
  const std::shared_ptr<const void> memory = allocate(capacity_, workspace);
  paged_ = Tensor(dense.dtype(), dense.shape(), memory.get(), memory);
  const int64_t tokens = dense.dim(-2);
  Tensor staged = queue_ ? bytes_on_cpu(layout_.bytes_for(tokens)) : paged_;
  auto* const pages = static_cast<std::byte*>(staged.raw());
  std::fill_n(CacheLayout::lengths_in(pages), sequence_count(dense.shape()), tokens);
  for (int64_t row = 0; row < head_count(dense.shape()) * tokens; ++row)
    layout_.encode(dense.dtype(), element_at(dense, row * dense.dim(-1)),
                   pages + layout_.offset(row / tokens, row % tokens));
  if (queue_) queue_->send(paged_.raw(), pages, Device::cpu, staged.byte_size());
}

std::shared_ptr<const void> KvCache::allocate(int64_t capacity, Workspace& workspace) const {
  return queue_ ? queue_->pool().take(layout_.bytes_for(capacity))
                : workspace.take(layout_.bytes_for(capacity));
}

Tensor KvCache::dense() const {
  Tensor dense(paged_.dtype(), paged_.shape());
  const int64_t tokens = dense.dim(-2);
  Tensor staged = queue_ ? bytes_on_cpu(layout_.bytes_for(tokens)) : paged_;
  if (queue_) queue_->fetch(Download{staged.raw(), paged_.raw(), staged.byte_size()});
  const auto* const pages = static_cast<const std::byte*>(staged.raw());
  for (int64_t row = 0; row < head_count(dense.shape()) * tokens; ++row)
    layout_.decode(pages + layout_.offset(row / tokens, row % tokens), dense.dtype(),
                   element_at(dense, row * dense.dim(-1)));
  return dense;
}

void KvCache::reserve(int64_t tokens, Workspace& workspace) {
  if (tokens <= capacity_) return;
  // Growing by a quarter copies each token four times in all, and every run reads them all anyway.
  const int64_t capacity = round_up(std::max(tokens, capacity_ + capacity_ / 4), CacheLayout::kPageRows);
  const std::shared_ptr<const void> memory = allocate(capacity, workspace);
  Tensor moved(paged_.dtype(), paged_.shape(), memory.get(), memory);
  const size_t used = layout_.bytes_for(paged_.dim(-2));
  if (queue_) {
    queue_->send(moved.raw(), paged_.raw(), queue_->device(), used);
  } else {
    std::memcpy(moved.raw(), paged_.raw(), used);
  }
  paged_ = std::move(moved);
  capacity_ = capacity;
}

void KvCache::resize(int64_t tokens) {
  if (tokens == paged_.dim(-2)) return;
  Shape shape = paged_.shape();
  shape.end()[-2] = tokens;
  paged_ = Tensor(paged_.dtype(), std::move(shape), paged_.raw(), paged_.owner());
}

bool can_be_cached(const Plan& plan, ValueId past, ValueId present) {
  const Graph& graph = plan.graph();
  if (plan.backend() == nullptr || std::ranges::count(graph.outputs, past) > 0 ||
      std::ranges::count(graph.outputs, present) > 1)
    return false;
  if (const Node* const branching = branching_between(graph, past, present))
    return can_be_cached_in_branches(plan, *branching, past, present);
  bool is_extended = false;
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size() && !node.is("Shape"); ++i) {
      if (node.inputs[i] != past && node.inputs[i] != present) continue;
      const bool extends = node.inputs[i] == past;
      if (plan.backend()->cache_use(node, i) != (extends ? CacheUse::extends : CacheUse::reads) ||
          (extends && node.output() != present))
        return false;
      is_extended = is_extended || extends;
    }
  }
  return is_extended;
}

std::optional<CachedPair> pair_in_branch(const Plan& plan, const CachedPair& outer, const Graph& branch) {
  const Node* const branching = branching_between(plan.graph(), outer.past, outer.present);
  if (branching == nullptr || std::ranges::count(branches_of(*branching), &branch) == 0) return {};
  const auto [past, present] = names_in(branch, *branching, outer.past, outer.present);
  if (!can_be_cached(*plan.subplan(branch), past, present)) return {};
  return CachedPair{past, present, outer.stored};
}

}  // namespace planish
