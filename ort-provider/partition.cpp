#include "partition.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "context_node.hpp"
#include "planish/engine.hpp"
#include "to_network.hpp"

namespace planish::provider {
namespace {

/// Stands for the caller, among the readers of a value.
constexpr size_t kOutside = SIZE_MAX;

/// Each concurrent caller has a context of its own, and all would repeat the same series of draws.
bool has_seed(const OrtNode* node) {
  const OrtOpAttr* seed = nullptr;
  ort->ReleaseStatus(ort->Node_GetAttributeByName(node, "seed", &seed));
  std::vector<const OrtGraph*> subgraphs(ask<size_t>(ort->Node_GetNumSubgraphs, node));
  if (!subgraphs.empty()) succeed(ort->Node_GetSubgraphs(node, subgraphs.data(), subgraphs.size(), nullptr));
  return seed != nullptr || std::ranges::any_of(subgraphs, [](const OrtGraph* subgraph) {
           return std::ranges::any_of(nodes_of(subgraph), has_seed);
         });
}

class Partitioner {
 public:
  Partitioner(const OrtGraph* graph, const OrtLogger* logger)
      : graph_(graph), logger_(logger), nodes_(nodes_of(graph)) {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      is_ours_.push_back(is_free(nodes_[i]) && !is_context_node(nodes_[i]) && !has_seed(nodes_[i]));
      for (const OrtValueInfo* value : reads_of(nodes_[i])) readers_[value].push_back(i);
    }
    for (const OrtValueInfo* value : outputs_of(graph)) readers_[value].push_back(kOutside);
  }

  std::vector<Nodes> settle() {
    for (;;) {
      const std::vector<Group> groups = grouped();
      size_t sound = 0;
      for (const Group& group : groups) sound += is_sound(group) ? 1 : 0;
      if (sound < groups.size()) continue;
      std::vector<Nodes> result;
      for (const Group& group : groups) result.push_back(part_of(group).nodes);
      return result;
    }
  }

 private:
  /// Positions of nodes, in rising order.
  using Group = std::vector<size_t>;

  /// A node's stage is the greatest number of times that a path from it to an output leaves Planish. Nodes of
  /// one stage can be fused without making a cycle. Counting from the outputs keeps the nodes that prepare a
  /// weight in the same stage as its reader.
  std::vector<Group> grouped() {
    std::vector<size_t> stages(nodes_.size());
    for (size_t i = nodes_.size(); i-- > 0;) {
      for (const OrtValueInfo* value : outputs_of(nodes_[i])) {
        for (const size_t reader : readers_[value]) {
          if (reader == kOutside) continue;
          stages[i] = std::max(stages[i], stages[reader] + (is_ours_[i] && !is_ours_[reader] ? 1 : 0));
        }
      }
    }
    std::map<size_t, Group> by_stage;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (is_ours_[i]) by_stage[stages[i]].push_back(i);
    }
    std::vector<Group> groups;
    for (const auto& [stage, group] : by_stage) groups.push_back(group);
    return groups;
  }

  Part part_of(const Group& group) {
    const auto is_inside = [&](size_t reader) { return std::ranges::binary_search(group, reader); };
    Nodes nodes;
    Values outputs;
    for (const size_t i : group) {
      nodes.push_back(nodes_[i]);
      for (const OrtValueInfo* value : outputs_of(nodes_[i])) {
        if (!std::ranges::all_of(readers_[value], is_inside)) outputs.push_back(value);
      }
    }
    return {nodes, outputs};
  }

  /// Empty if it can be built.
  std::string obstacle(const Part& part) const {
    try {
      const std::vector<Diagnostic> problems = check(to_network(graph_, part, Weights::left_out));
      return problems.empty() ? "" : problems.front().message;
    } catch (const Error& error) {
      return error.what();
    }
  }

  /// Whether the group can be built. If not, at least one of its nodes is left to ONNX Runtime.
  bool is_sound(const Group& group) {
    const Part part = part_of(group);
    const std::string problem = part.outputs.empty() ? "nothing reads it" : obstacle(part);
    if (problem.empty())
      return !give_up_any(group, [&](size_t i) { return border_problem(part, nodes_[i]); });
    if (!give_up_any(group, [&](size_t i) { return obstacle(part_of({i})); })) {
      give_up_any(group, [&](size_t) -> const std::string& { return problem; });
    }
    return false;
  }

  static std::string border_problem(const Part& part, const OrtNode* node) {
    Values values = reads_of(node);
    for (const OrtValueInfo* value : outputs_of(node)) values.push_back(value);
    for (const OrtValueInfo* value : values) {
      if (value == nullptr || is_exchangeable(dtype_of(tensor_type(value)))) continue;
      if (std::ranges::count(part.inputs, value) + std::ranges::count(part.outputs, value) == 0) continue;
      return "a value of the type of \"" + name_of(value) + "\" cannot pass between the two";
    }
    return "";
  }

  template <class Judge>
  bool give_up_any(const Group& group, const Judge& problem_of) {
    bool gave_up = false;
    for (const size_t i : group) {
      const std::string& problem = problem_of(i);
      if (problem.empty()) continue;
      log(logger_, Severity::info,
          "Planish leaves the " + ask_text(ort->Node_GetOperatorType, nodes_[i]) + " node \"" +
              ask_text(ort->Node_GetName, nodes_[i]) + "\" to ONNX Runtime: " + problem);
      is_ours_[i] = false;
      gave_up = true;
    }
    return gave_up;
  }

  const OrtGraph* graph_;
  const OrtLogger* logger_;
  Nodes nodes_;
  std::vector<bool> is_ours_;
  std::unordered_map<const OrtValueInfo*, std::vector<size_t>> readers_;
};

}  // namespace

std::vector<Nodes> partition(const OrtGraph* graph, const OrtLogger* logger) {
  return Partitioner(graph, logger).settle();
}

}  // namespace planish::provider
