// Joining two networks.
#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/fail.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/names.hpp"
#include "formats/overridable.hpp"
#include "formats/wiring.hpp"

namespace planish {
namespace {

using Connections = std::vector<std::pair<std::string, std::string>>;

ValueId find_named(const Graph& graph, const Ids& ids, std::string_view name) {
  const auto found = std::ranges::find_if(ids, [&](ValueId id) { return graph.values[id].name == name; });
  return found == ids.end() ? kNoValue : *found;
}

ValueId require_named(const Graph& graph, const Ids& ids, std::string_view name, std::string_view lack) {
  const ValueId id = find_named(graph, ids, name);
  if (id != kNoValue) return id;
  const std::string real_ones = text(
      "{}",
      fmt::join(ids | std::views::transform([&](ValueId other) { return graph.values[other].name; }), ", "));
  fail(ErrorCode::invalid_option, "{} \"{}\"; it has {}", lack, name, ids.empty() ? "none" : real_ones);
}

bool may_be_alike(const Fact& a, const Fact& b) {
  if (a.kind == Fact::Kind::unknown || b.kind == Fact::Kind::unknown) return true;
  const bool same_dtype = a.dtype == b.dtype || a.dtype == DType::undefined || b.dtype == DType::undefined;
  return a.kind == b.kind && same_dtype && (!a.shape || !b.shape || may_match(*a.shape, *b.shape));
}

/// Appends a second graph to a first.
class Composer {
 public:
  Composer(Graph& graph, const Graph& next)
      : graph_(graph), next_(next), ours_(next.values.size(), kNoValue) {}

  void compose(const Connections& connections) {
    Ids consumed;
    for (const auto& [output, input] : connections) {
      consumed.push_back(require_named(graph_, graph_.outputs, output, "the first network has no output"));
      const ValueId theirs = require_named(next_, next_.inputs, input, "the second network has no input");
      if (ours_[theirs] != kNoValue)
        fail(ErrorCode::invalid_option, "the input \"{}\" is connected twice", input);
      join(consumed.back(), theirs);
    }
    std::erase_if(graph_.outputs, [&](ValueId id) { return std::ranges::count(consumed, id) > 0; });
    for (const ValueId theirs : next_.inputs) {
      const ValueId namesake = find_named(graph_, graph_.inputs, next_.values[theirs].name);
      if (ours_[theirs] == kNoValue && namesake != kNoValue) share_input(namesake, theirs);
    }
    add_values();
    for (Node node : next_.nodes) {
      translate(node.inputs);
      translate(node.outputs);
      graph_.nodes.push_back(std::move(node));
    }
    make_names_unique();
  }

  /// What a value of the second graph has become.
  ValueId ours(ValueId theirs) const { return ours_[theirs]; }

 private:
  void join(ValueId ours, ValueId theirs) {
    if (!may_be_alike(graph_.fact(ours), next_.fact(theirs))) {
      fail(ErrorCode::invalid_option,
           "\"{}\" is {}, and cannot stand for the second network's \"{}\", which is {}",
           graph_.values[ours].name, graph_.fact(ours), next_.values[theirs].name, next_.fact(theirs));
    }
    ours_[theirs] = ours;
  }

  /// It must suit both networks, so it takes whatever sizes either one fixes.
  void share_input(ValueId ours, ValueId theirs) {
    join(ours, theirs);
    std::optional<Dims>& shape = graph_.fact(ours).shape;
    const std::optional<Dims>& other = next_.fact(theirs).shape;
    if (!shape) shape = other;
    for (size_t i = 0; other && i < other->size() && i < shape->size(); ++i) {
      if ((*other)[i].is_constant()) (*shape)[i] = (*other)[i];
    }
  }

  void add_values() {
    const size_t first_new = graph_.values.size();
    for (ValueId id = 0; id < ours_.size(); ++id) {
      if (ours_[id] == kNoValue) ours_[id] = graph_.add_value(next_.fact(id), next_.values[id].name);
    }
    for (const ValueId id : next_.inputs) {
      if (ours_[id] >= first_new) graph_.inputs.push_back(ours_[id]);
    }
    for (const ValueId id : next_.outputs) {
      graph_.outputs.push_back(ours_[id]);
      // An output that merely hands back a connected input keeps its name all the same.
      if (graph_.values[ours_[id]].name == next_.values[id].name) continue;
      graph_.outputs.back() = graph_.add_value(next_.fact(id), next_.values[id].name);
      append_identity(graph_, ours_[id], graph_.outputs.back(), 1);
    }
  }

  void translate(Ids& ids) const {
    for (ValueId& id : ids) id = id == kNoValue ? id : ours_[id];
  }

  /// Where names clash, inputs keep theirs first, then outputs. A name with an added suffix never takes an
  /// existing one.
  void make_names_unique() {
    Ids order = graph_.inputs;
    order.insert(order.end(), graph_.outputs.begin(), graph_.outputs.end());
    for (ValueId id = 0; id < graph_.values.size(); ++id) order.push_back(id);
    std::unordered_map<std::string, ValueId> owners;
    UniqueNames names;
    for (const ValueId id : order) {
      if (owners.emplace(graph_.values[id].name, id).second) names.claim(graph_.values[id].name);
    }
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      std::string& name = graph_.values[id].name;
      if (owners.at(name) != id) name = names.claim(name);
    }
  }

  Graph& graph_;
  const Graph& next_;
  /// Our value for each of theirs.
  Ids ours_;
};

}  // namespace

Network Network::compose(const Network& next, const Connections& connections) const {
  return checking_memory([&] {
    Model model = impl_->model;
    Model second = next.impl_->model;
    std::vector<std::string> connected;
    for (const auto& [output, input] : connections) connected.push_back(input);
    make_inputs(second, connected);
    Ids defaults = overridable_values(model);
    Composer composer(model.graph, second.graph);
    composer.compose(connections);
    for (const ValueId theirs : overridable_values(second)) defaults.push_back(composer.ours(theirs));
    model.overridable.insert(model.overridable.end(), second.overridable.begin(), second.overridable.end());
    // Two defaults of one name stay apart, so one of them has got a suffix.
    for (size_t i = 0; i < defaults.size(); ++i)
      model.overridable[i].name = model.graph.values[defaults[i]].name;
    model.ir_version = std::max(model.ir_version, second.ir_version);
    for (const auto& [domain, version] : second.opsets)
      model.opsets[domain] = std::max(model.opsets[domain], version);
    model.metadata.insert(second.metadata.begin(), second.metadata.end());
    return make_network(std::move(model));
  });
}

}  // namespace planish
