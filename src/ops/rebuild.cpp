// The walk behind `rewrite` and `normalise`.
#include <algorithm>
#include <set>
#include <utility>

#include "base/cancellation.hpp"
#include "base/log.hpp"
#include "base/snapshot.hpp"
#include "ops/attribute_check.hpp"
#include "ops/builder.hpp"
#include "ops/registry.hpp"
#include "ops/unsupported.hpp"

namespace planish {
namespace {

// Enough for the arithmetic on shapes that inference needs; larger constants wait for the folding pass.
constexpr size_t kSmallFoldBytes = 4096;

// A long chain fused one node at a time would otherwise copy its history at every step.
constexpr size_t kMaxAbsorbed = 64;

bool same_knowledge(const Fact& a, const Fact& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.elements == b.elements && !a.constant && !b.constant;
}

void absorb(Node& heir, const Node& gone) {
  // A Transpose or a Cast that a rewrite put beside a node has done none of that node's work.
  if ((gone.is("Transpose") || gone.is("Cast")) && gone.origin && gone.origin->op != gone.op) return;
  const auto add = [&](const std::shared_ptr<const Origin>& origin) {
    if (!origin || origin == heir.origin || heir.absorbed.size() >= kMaxAbsorbed) return;
    if (std::ranges::find(heir.absorbed, origin) == heir.absorbed.end()) heir.absorbed.push_back(origin);
  };
  std::ranges::for_each(gone.absorbed, add);
  add(gone.origin);
}

}  // namespace

/// Takes the nodes out of a graph and feeds them, or what stands for them, to a builder on that graph.
class Rebuilder {
 public:
  explicit Rebuilder(Graph& graph)
      : graph_(graph),
        waiting_(std::exchange(graph.nodes, {})),
        builder_(graph),
        changed_(graph.values.size()) {
    for (const Node& node : waiting_) {
      for (const ValueId id : node.inputs) expect_readers(id, 1);
    }
    for (const ValueId id : graph.outputs) expect_readers(id, 1);
  }

  bool rewrite(Rule rule) {
    bool any_replaced = false;
    for (Node& node : waiting_) {
      const bool inputs_changed = redirect_inputs(node);
      const Ids inputs = node.inputs;
      const size_t first_new = graph_.nodes.size();
      std::vector<size_t> died;
      const Ids results = try_rule(rule, node);
      if (!results.empty()) {
        any_replaced = true;
        substitute(node.outputs, results);
        for (const auto& [earlier, heir] : builder_.replacements_) {
          for (size_t moved = hand_over(earlier, heir); moved > 0; --moved)
            builder_.remove_reader(earlier, died);
        }
      } else if (inputs_changed) {
        reinfer(node);
      } else {
        builder_.append(std::move(node));
      }
      for (const ValueId id : inputs) builder_.remove_reader(id, died);
      if (!results.empty()) credit(first_new, node, died);  // NOLINT(bugprone-use-after-move): only if kept.
    }
    finish();
    return any_replaced;
  }

  /// `problems` are known already. What else goes wrong in their nodes follows from them, and is left out.
  void normalise(std::vector<Diagnostic> problems) {
    std::set<std::pair<int64_t, std::vector<std::string>>> blamed;
    for (const Diagnostic& problem : problems) blamed.emplace(problem.node_index, problem.path);
    std::vector<bool> spoilt(graph_.values.size());
    for (Node& node : waiting_) {
      check_cancelled();
      // What follows a bad node is not blamed for it, but may still be an operator that we lack.
      bool failed =
          std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNoValue && spoilt[id]; });
      redirect_inputs(node);
      try {
        if (!failed || find_operator(node.domain, node.op, node.opset) == nullptr) {
          substitute(node.outputs, builder_.emit(node, kSmallFoldBytes));
        }
      } catch (const Error& error) {
        for (Diagnostic& problem : diagnose(node, error)) {
          if (!blamed.contains({problem.node_index, problem.path})) problems.push_back(std::move(problem));
        }
        failed = true;
      }
      if (failed) list_unknown_operators(node, problems);
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) spoilt[id] = failed;
      }
    }
    if (!problems.empty()) throw Error(std::move(problems));
    finish();
  }

 private:
  static void list_unknown_operators(const Node& parent, std::vector<Diagnostic>& problems) {
    for (const Attribute& attribute : parent.attrs) {
      if (!attribute.graph) continue;
      for_each_node(*attribute.graph, [&](const Node& node) {
        if (find_operator(node.domain, node.op, node.opset) != nullptr) return;
        Diagnostic problem = diagnose(node, ErrorCode::unsupported_operator, why_unsupported(node));
        const auto same_node = [&](const Diagnostic& other) {
          return other.node_index == problem.node_index && other.path == problem.path;
        };
        if (std::ranges::none_of(problems, same_node)) problems.push_back(std::move(problem));
      });
    }
  }

  void expect_readers(ValueId id, size_t count) {
    builder_.add_readers(id, count);
    if (id != kNoValue) builder_.uses_[id].later_readers += count;
  }

  /// An heir may have been replaced in its turn.
  ValueId stand_in_for(ValueId id) const {
    while (id < stand_ins_.size() && stand_ins_[id] != kNoValue) id = stand_ins_[id];
    return id;
  }

  /// The node's turn has come. Returns whether any of its inputs has changed.
  bool redirect_inputs(Node& node) {
    bool any_changed = false;
    for (ValueId& id : node.inputs) {
      if (id == kNoValue) continue;
      const ValueId original = std::exchange(id, stand_in_for(id));
      any_changed = any_changed || id != original || changed_[original];
      --builder_.uses_[id].later_readers;
    }
    return any_changed;
  }

  /// Makes the later readers of `old` read `heir`, and returns how many they are.
  size_t hand_over(ValueId old, ValueId heir) {
    if (graph_.values[heir].name.empty()) graph_.values[heir].name = graph_.values[old].name;
    stand_ins_.resize(graph_.values.size(), kNoValue);
    stand_ins_[old] = heir;
    const size_t count = std::exchange(builder_.uses_[old].later_readers, 0);
    expect_readers(heir, count);
    return count;
  }

  Ids try_rule(Rule rule, const Node& node) {
    check_cancelled();
    builder_.origin_ = node.origin;
    builder_.fold_bytes_ = SIZE_MAX;
    builder_.replacements_.clear();
    try {
      Ids results = rule(builder_, node);
      if (results.empty()) return results;
      check_stand_ins(node.outputs, results);
      // A rule that remembers values from earlier nodes can name one that has lost its readers since.
      require(!builder_.needs_freed(results), "it reads a constant that has been freed");
      return results;
    } catch (const Undetermined&) {
      return {};
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::cancelled) throw;
      log_message(Severity::debug, "skipped a rewrite of {}", diagnose(node, error).front());
      return {};
    }
  }

  /// A rule that provably changes a type or a shape has matched something that it should not have.
  void check_stand_ins(const Ids& outputs, const Ids& results) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (builder_.reader_count(outputs[i]) == 0) continue;
      require(i < results.size() && results[i] != kNoValue, "nothing stands for output {}", i);
      const Fact& before = graph_.fact(outputs[i]);
      const Fact& after = graph_.fact(results[i]);
      const bool same_shape = !before.shape || !after.shape || may_match(*before.shape, *after.shape);
      require(same_shape && (before.dtype == after.dtype || before.dtype == DType::undefined),
              "output {} would change from {} to {}", i, before, after);
    }
  }

  void reinfer(Node& node) {
    std::vector<Fact> before;
    for (const ValueId id : node.outputs) before.push_back(id == kNoValue ? Fact() : graph_.fact(id));
    try {
      substitute(node.outputs, builder_.emit(node, kSmallFoldBytes));
    } catch (const Error&) {
      // Sharper facts show that the node must fail. It will say so if it is ever run.
      return builder_.append(std::move(node));
    }
    for (size_t i = 0; i < before.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id != kNoValue && !same_knowledge(before[i], graph_.fact(id))) changed_[id] = true;
    }
  }

  void substitute(const Ids& outputs, const Ids& results) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ValueId old = outputs[i];
      if (builder_.reader_count(old) == 0) continue;
      require(i < results.size() && results[i] != kNoValue, "output {} is not produced", i);
      if (results[i] == old) continue;
      hand_over(old, results[i]);
      builder_.uses_[old].readers = 0;
    }
  }

  /// Keeps the names of fused nodes for the profile, on the new node that does most of their work.
  void credit(size_t first_new, const Node& replaced, const std::vector<size_t>& died) {
    Node* heir = nullptr;
    for (size_t i = first_new; i < graph_.nodes.size(); ++i) {
      Node& node = graph_.nodes[i];
      if (builder_.live_[i] && (heir == nullptr || node.inputs.size() >= heir->inputs.size())) heir = &node;
    }
    if (heir == nullptr) return;
    for (auto index = died.rbegin(); index != died.rend(); ++index) absorb(*heir, graph_.nodes[*index]);
    absorb(*heir, replaced);
  }

  void finish() {
    for (ValueId& id : graph_.outputs) id = stand_in_for(id);
    remove_unused(graph_);
  }

  Graph& graph_;
  std::deque<Node> waiting_;
  Builder builder_;
  /// `kNoValue` for a value that still stands.
  Ids stand_ins_;
  /// The values whose facts have become sharper.
  std::vector<bool> changed_;
};

bool rewrite(Graph& graph, Rule rule) {
  return Rebuilder(graph).rewrite(rule);
}

void normalise(Graph& graph) {
  remove_unused(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) graph.fact(id) = {};
    }
  }
  for (ValueInfo& value : graph.values) {
    const Tensor original = value.fact.constant;
    if (!original) continue;
    value.fact = Fact::of(aligned(original));
    if (is_large_constant(original)) evict(original.owner());
  }
  std::vector<Diagnostic> problems = unknown_attributes(graph);
  Rebuilder(graph).normalise(std::move(problems));
}

}  // namespace planish
