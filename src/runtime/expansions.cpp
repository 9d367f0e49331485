// Runs deferred nodes. Each is expanded for as little as it needs to know of its inputs, so that one
// expansion serves as many later runs as it can.
#include <cstring>

#include "ops/deferred.hpp"
#include "passes/rewrites/folding.hpp"
#include "runtime/execution.hpp"

namespace planish {
namespace {

constexpr size_t kMaxExpansions = 16;

enum class Detail : uint8_t { ranks, sizes, small_contents };

Fact fact_in(Detail detail, const Value& value) {
  Fact fact = Fact::of(value);
  fact.constant = {};
  if (!value.is_tensor()) {
    fact.shape.reset();
  } else if (detail == Detail::ranks) {
    fact.shape = Dims(value.tensor().rank());
  } else if (detail == Detail::small_contents && fact.dtype != DType::string &&
             value.tensor().size() <= kMaxSymbolicElements) {
    fact.constant = value.tensor().clone();
  }
  return fact;
}

/// For a fact that `fact_in` gave.
bool is_true_of(const Fact& fact, const Value& value) {
  if (!value.is_tensor()) {
    const Fact now = Fact::of(value);
    return now.kind == fact.kind && now.dtype == fact.dtype && now.key_dtype == fact.key_dtype;
  }
  const Tensor& tensor = value.tensor();
  const auto allows = [](const Dim& dim, int64_t size) { return !dim.is_constant() || dim.value() == size; };
  return fact.shape && fact.dtype == tensor.dtype() &&
         std::ranges::equal(*fact.shape, tensor.shape(), allows) &&
         (!fact.constant || tensor.size() == 0 ||
          std::memcmp(fact.constant.raw(), tensor.raw(), tensor.byte_size()) == 0);
}

}  // namespace

Execution::Expansion Execution::expand(const Node& node, std::span<const Value> inputs) {
  for (const Detail detail : {Detail::ranks, Detail::sizes, Detail::small_contents}) {
    std::vector<Fact> assumed, known;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_weight = node.inputs[i] != kNoValue && graph().fact(node.inputs[i]).constant;
      assumed.push_back(fact_in(is_weight ? Detail::ranks : detail, inputs[i]));
      known.push_back(is_weight ? graph().fact(node.inputs[i]) : assumed.back());
    }
    std::shared_ptr<Graph> expanded;
    try {
      expanded = expansion_of(node, known);
    } catch (const Error& error) {
      // With numbers for sizes it may pass, or else say better what is wrong.
      if (detail == Detail::small_contents || error.code() != ErrorCode::invalid_node) throw;
    }
    if (!expanded) continue;
    rewrite(*expanded, constant_folder(*expanded));
    auto plan = std::make_shared<const Plan>(std::move(expanded), plan_->backend(), Plan::Lifetime::context);
    return {std::move(assumed), std::make_unique<Execution>(std::move(plan), resources_)};
  }
  fail_to_expand();
}

std::vector<Value> Execution::run_deferred(size_t index, std::span<const Value> inputs) {
  const Node& node = graph().nodes[index];
  std::vector<Expansion>& expansions = starts_[index].expansions;
  auto found = std::ranges::find_if(expansions, [&](const Expansion& expansion) {
    return std::ranges::equal(expansion.inputs, inputs, is_true_of);
  });
  if (found == expansions.end()) {
    // A report points at the nodes of those that have run.
    if (expansions.size() >= kMaxExpansions && resources_.report == nullptr) expansions.pop_back();
    found = expansions.insert(expansions.end(), expand(node, inputs));
  }
  std::rotate(expansions.begin(), found, found + 1);
  return run_expansion(node, inputs, [&](std::vector<Value> given) {
    return expansions.front().execution->run_as_body(std::move(given));
  });
}

}  // namespace planish
