// Reading tract_core_scan. Its body sees one position of each scanned tensor at a time, with the axis still
// there.
#include <algorithm>

#include "formats/nnef/identifiers.hpp"
#include "formats/nnef/reading/call.hpp"
#include "formats/nnef/reading/syntax.hpp"
#include "ops/registry.hpp"

namespace planish::nnef {
namespace {

class ScanReader {
 public:
  explicit ScanReader(const Call& call)
      : call_(call), body_(call.program.fragment(call["body"].as_string())) {
    require(call.integer("skip", 0) == 0, "a scan that skips turns is not supported");
    for (const Item& entry : call.list("state")) {
      add_input(entry.as_list(3));
      carried_.push_back(position(body_.results, entry.as_list()[2]));
    }
    for (const Item& entry : call.list("scan")) {
      add_input(entry.as_list(4));
      scanned_.push_back(walk_of(entry.as_list()));
    }
    require(!scanned_.empty(), "there is nothing to scan");
    for (const Item& entry : call.list("full")) add_input(entry.as_list(2));
  }

  Item read() const {
    bool is_one_turn = true;
    for (size_t i = 0; i < scanned_.size(); ++i)
      is_one_turn &= inputs_[carried_.size() + i].dim(scanned_[i].axis) == 1;
    const Items outputs = is_one_turn ? one_turn() : many_turns();
    return outputs.size() == 1 ? outputs[0] : Item::list(outputs);
  }

 private:
  struct Walk {
    int64_t axis;
    bool backwards;
  };

  static Walk walk_of(const Items& entry) {
    const int64_t chunk = entry[3].as_int();
    require(chunk == 1 || chunk == -1, "a scan in chunks of {} is not supported", chunk);
    require(entry[2].as_int() >= 0 && entry[2].integer < int64_t{kMaxRank}, "there is no axis {}",
            entry[2].integer);
    return {entry[2].integer, chunk < 0};
  }

  /// The lists name values as the model did, and the body as identifiers, which may start with more
  /// underscores.
  static size_t position(const std::vector<std::string_view>& names, const Item& name) {
    const std::string word = without_punctuation(name.as_string());
    for (const char* prefix : {"", "_"}) {
      const auto found = std::ranges::find(names, prefix + word);
      if (found != names.end()) return static_cast<size_t>(found - names.begin());
    }
    fail(ErrorCode::invalid_node, "the body has nothing named {}", word);
  }

  void add_input(const Items& entry) {
    parameters_.push_back(body_.parameters[position(body_.parameters, entry[0])]);
    inputs_.push_back(entry[1].as_tensor(call_.builder));
  }

  Items turn(Builder& builder, const std::vector<Term>& values) const {
    Scope arguments;
    for (size_t i = 0; i < values.size(); ++i) arguments[parameters_[i]] = Item::of(values[i]);
    return call_.program.run(body_, std::move(arguments), builder);
  }

  Items one_turn() const {
    const Items results = turn(call_.builder, inputs_);
    Items outputs;
    for (const Item& entry : call_.list("output"))
      outputs.push_back(results[position(body_.results, entry.as_list(4)[0])]);
    return outputs;
  }

  /// Adds the body's inputs, and to `node` what it reads. Weights go inside, where they can be packed.
  std::vector<Term> enter(Builder& inner, Node& node) const {
    std::vector<Term> values;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Term outer = inputs_[i];
      const bool is_whole = i >= carried_.size() + scanned_.size();
      if (const Tensor* weights = call_.builder.constant(outer.id()); weights != nullptr && is_whole) {
        values.emplace_back(inner, inner.add_constant(*weights));
        continue;
      }
      node.inputs.push_back(outer.id());
      node.capture_count += is_whole ? 1 : 0;
      Dims shape = outer.shape();
      Ints lost;
      if (i >= carried_.size() && !is_whole) {
        lost = {static_cast<int64_t>(normalise_axis(scanned_[i - carried_.size()].axis, shape.size()))};
        shape.erase(shape.begin() + lost[0]);
      }
      const Term input(inner, inner.add_input(Fact::tensor(outer.dtype(), shape)));
      values.push_back(lost.empty() ? input : input.unsqueeze(lost));
    }
    return values;
  }

  static void set_walks(Node& node, std::string_view side, const std::vector<Walk>& walks) {
    Ints axes;
    Ints directions;
    for (const auto& [axis, backwards] : walks) {
      axes.push_back(axis);
      directions.push_back(backwards ? 1 : 0);
    }
    node.attrs.set({text("scan_{}_axes", side), axes});
    node.attrs.set({text("scan_{}_directions", side), directions});
  }

  Items many_turns() const {
    const auto graph = std::make_shared<Graph>();
    Builder inner(*graph);
    Node node;
    const Items results = turn(inner, enter(inner, node));
    for (const size_t result : carried_) graph->outputs.push_back(results[result].as_tensor(inner).id());

    // The last value of a result that is no state is picked from all of its values.
    std::vector<Walk> stacked;
    std::vector<std::pair<size_t, bool>> sources;
    for (const Item& entry : call_.list("output")) {
      const size_t result = position(body_.results, entry.as_list(4)[0]);
      const bool is_last = entry.as_list()[1].as_string() == "last";
      if (const auto state = std::ranges::find(carried_, result); is_last && state != carried_.end()) {
        sources.emplace_back(state - carried_.begin(), false);
        continue;
      }
      sources.emplace_back(graph->outputs.size(), is_last);
      stacked.push_back(is_last ? Walk{0, false} : walk_of(entry.as_list()));
      const Term value = results[result].as_tensor(inner);
      graph->outputs.push_back(
          (is_last ? value : value.op("Squeeze", {value.ints({stacked.back().axis})})).id());
    }

    node.op = "Scan";
    node.opset = kLatestOpset;
    node.outputs.resize(graph->outputs.size());
    node.attrs = {{"body", std::shared_ptr<const Graph>(graph)}, {"num_scan_inputs", scanned_.size()}};
    set_walks(node, "input", scanned_);
    set_walks(node, "output", stacked);
    const Ids ids = call_.builder.copy(node, node.inputs);
    Items outputs;
    for (const auto& [index, picks] : sources) {
      const Term value(call_.builder, ids[index]);
      outputs.push_back(Item::of(picks ? value.pick(0, -1) : value));
    }
    return outputs;
  }

  const Call& call_;
  const Fragment& body_;
  /// The states, then what is scanned, then what is passed whole.
  std::vector<Term> inputs_;
  std::vector<std::string_view> parameters_;
  /// For each state, which of the body's results is its next value.
  std::vector<size_t> carried_;
  std::vector<Walk> scanned_;
};

}  // namespace

Item read_scan(const Call& call) {
  return ScanReader(call).read();
}

}  // namespace planish::nnef
