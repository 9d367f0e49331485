#include "runtime/state/kv_cache.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.hpp"
#include "base/memory.hpp"

namespace planish {
namespace {

int64_t head_count(const Shape& shape) {
  return product(shape, 0, shape.size() - 2);
}

int64_t sequence_count(const Shape& shape) {
  return shape.size() > 2 ? shape.front() : 1;
}

std::byte* at(const Tensor& paged, size_t offset) {
  return static_cast<std::byte*>(const_cast<void*>(paged.raw())) + offset;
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

KvCache::KvCache(const Tensor& dense, DType stored, Workspace& workspace)
    : layout_(dense.shape(), stored), capacity_(round_up(dense.dim(-2), CacheLayout::kPageRows)) {
  const Workspace::Block memory = workspace.take(layout_.bytes_for(capacity_));
  paged_ = Tensor(dense.dtype(), dense.shape(), memory.get(), memory);
  const int64_t tokens = dense.dim(-2);
  std::fill_n(CacheLayout::lengths_in(paged_.raw()), sequence_count(dense.shape()), tokens);
  for (int64_t row = 0; row < head_count(dense.shape()) * tokens; ++row) {
    layout_.encode(dense.dtype(), element_at(dense, row * dense.dim(-1)),
                   at(paged_, layout_.offset(row / tokens, row % tokens)));
  }
}

Tensor KvCache::dense() const {
  Tensor dense(paged_.dtype(), paged_.shape());
  const int64_t tokens = dense.dim(-2);
  for (int64_t row = 0; row < head_count(dense.shape()) * tokens; ++row) {
    layout_.decode(at(paged_, layout_.offset(row / tokens, row % tokens)), dense.dtype(),
                   element_at(dense, row * dense.dim(-1)));
  }
  return dense;
}

void KvCache::reserve(int64_t tokens, Workspace& workspace) {
  if (tokens <= capacity_) return;
  // Growing by a quarter copies each token four times in all, and every run reads them all anyway.
  const int64_t capacity = round_up(std::max(tokens + 1, capacity_ + capacity_ / 4), CacheLayout::kPageRows);
  const Workspace::Block memory = workspace.take(layout_.bytes_for(capacity));
  std::memcpy(const_cast<void*>(memory.get()), paged_.raw(), layout_.bytes_for(paged_.dim(-2)));
  paged_ = Tensor(paged_.dtype(), paged_.shape(), memory.get(), memory);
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

}  // namespace planish
