#include "formats/onnx/graph_reader.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/log.hpp"
#include "formats/onnx/attribute_reader.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/types.hpp"
#include "formats/wiring.hpp"
#include "ops/registry.hpp"

namespace planish::onnx {
namespace {

// Subgraphs and calls inside each other. Every later stage recurses this deep.
constexpr size_t kMaxNesting = 64;
constexpr size_t kMaxAttributes = 1024;

// Forty functions that each call the next twice fit in a kilobyte. So whatever is made inside a subgraph or a
// function is charged, roughly by the memory that it takes.
constexpr size_t kNestedBudget = size_t{256} << 20;
constexpr size_t kNodeCost = 512;
constexpr size_t kPartCost = 128;

/// Whether the rest of the file is still worth reading, for other problems.
bool is_local(const Error& error) {
  return error.code() == ErrorCode::invalid_node || error.code() == ErrorCode::invalid_model ||
         error.code() == ErrorCode::unsupported_operator;
}

/// 0 for a standard domain that is not imported. Files do forget to import others, which seldom get past 1.
int64_t opset_of(const std::string& domain, const Call& call) {
  const auto found = call.opsets.find(domain);
  if (found != call.opsets.end()) return found->second;
  return domain.empty() || domain == kMlDomain ? 0 : 1;
}

std::vector<std::string> path_into(const Origin& origin, std::string_view part) {
  if (origin.path.size() >= kMaxNesting) {
    fail(ErrorCode::limit_exceeded, "subgraphs and functions are nested more than {} deep", kMaxNesting);
  }
  std::vector<std::string> path = origin.path;
  const std::string name = origin.name.empty() ? "" : text(" \"{}\"", origin.name);
  path.push_back(text("node {}{} ({}) {}", origin.index, name, origin.op, part));
  return path;
}

void define(Scope& scope, std::string_view name, ValueId id) {
  if (!scope.ids.emplace(name, id).second) fail(ErrorCode::invalid_model, "\"{}\" is defined twice", name);
}

class GraphReader {
 public:
  GraphReader(std::span<const FunctionProto> functions, TensorReader& tensors) : tensors_(tensors) {
    for (const FunctionProto& function : functions) {
      if (!functions_.try_emplace({function.domain, function.name, function.overload}, &function).second) {
        fail(ErrorCode::invalid_model, "the function {} is defined twice",
             qualified_name(function.domain, function.name));
      }
    }
  }

  Graph read_main(const GraphProto& proto, const Opsets& opsets) {
    Draft draft;
    const Call call{.opsets = opsets};
    Scope scope{.draft = draft, .call = call};
    try {
      read_graph(proto, scope);
    } catch (const Error& error) {
      if (!is_local(error)) throw;
      problems_.insert(problems_.end(), error.diagnostics().begin(), error.diagnostics().end());
    }
    if (!problems_.empty()) throw Error(std::move(problems_));
    return draft.finish({});
  }

 private:
  /// Values that a function's body is to produce in place of new ones, by the body's names for them.
  using Results = std::unordered_map<std::string_view, ValueId>;

  void charge(const Scope& scope, size_t cost) {
    if (!scope.path.empty()) spend(cost);
  }

  void spend(size_t cost) {
    spent_ += cost;
    if (spent_ > kNestedBudget) {
      fail(ErrorCode::limit_exceeded,
           "subgraphs and inlined functions expand past the limit of {} MiB, or about 200,000 nodes",
           kNestedBudget >> 20);
    }
  }

  ValueId add_value(Scope& scope, std::string_view name, Fact fact = {}) {
    charge(scope, kPartCost + 2 * (scope.call.prefix.size() + name.size()));
    return scope.draft.add_value(scope.call.prefix + std::string(name), std::move(fact));
  }

  Fact declared_type(const Scope& scope, const ValueInfoProto& info) {
    charge(scope, kPartCost + 16 * info.type.size());
    return read_type(info.type);
  }

  void add_constant(Scope& scope, const NamedTensor& constant) {
    const auto known = scope.ids.find(constant.name);
    if (known == scope.ids.end()) {
      return define(scope, constant.name, add_value(scope, constant.name, Fact::of(constant.tensor)));
    }
    log_message(Severity::warning, "there are two initializers named \"{}\"; the last is used",
                constant.name);
    scope.draft.graph.fact(known->second) = Fact::of(constant.tensor);
  }

  void read_graph(const GraphProto& proto, Scope& scope) {
    Graph& graph = scope.draft.graph;
    graph.name = proto.name;
    charge(scope, 4 * kNodeCost + proto.name.size());
    for (const std::string_view message : proto.initializers) add_constant(scope, tensors_.dense(message));
    for (const std::string_view message : proto.sparse_initializers)
      add_constant(scope, tensors_.sparse(message));
    for (const ValueInfoProto& input : proto.inputs) {
      if (input.name.empty()) fail(ErrorCode::invalid_model, "an input has no name");
      const auto known = scope.ids.find(input.name);
      if (known != scope.ids.end() && graph.fact(known->second).constant) continue;
      graph.inputs.push_back(add_value(scope, input.name, declared_type(scope, input)));
      define(scope, input.name, graph.inputs.back());
    }

    const size_t first_computed = graph.values.size();
    const std::vector<Ids> outputs = declare_outputs(proto.nodes, scope, {});
    for (const auto* infos : {&proto.value_infos, &proto.outputs}) {
      for (const ValueInfoProto& info : *infos) {
        const auto known = scope.ids.find(info.name);
        Fact fact = declared_type(scope, info);
        if (known == scope.ids.end() || known->second < first_computed || info.type.empty()) continue;
        graph.fact(known->second) = std::move(fact);
      }
    }
    read_nodes(proto.nodes, outputs, scope);

    for (const ValueInfoProto& output : proto.outputs) {
      graph.outputs.push_back(scope.find(output.name, scope.draft));
      require(graph.outputs.back() != kNoValue, "the output \"{}\" is an input that was left out",
              output.name);
    }
    sort_nodes(graph);
  }

  /// All outputs get their values first, because a node may come before those that it reads.
  std::vector<Ids> declare_outputs(const std::vector<NodeProto>& nodes, Scope& scope,
                                   const Results& results) {
    std::vector<Ids> outputs(nodes.size());
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const std::string_view name : nodes[i].outputs) {
        ValueId& id = outputs[i].emplace_back(kNoValue);
        if (name.empty()) continue;
        id = results.contains(name) ? results.at(name) : add_value(scope, name);
        if (scope.ids.emplace(name, id).second) continue;
        problems_.push_back(diagnose(start_node(nodes[i], i, scope), ErrorCode::invalid_model,
                                     text("its output \"{}\" is defined twice", name)));
      }
    }
    return outputs;
  }

  Node start_node(const NodeProto& proto, size_t index, const Scope& scope) {
    size_t cost = kNodeCost + proto.name.size() + 2 * (proto.domain.size() + proto.op.size()) +
                  16 * (proto.inputs.size() + proto.outputs.size()) + kPartCost * proto.attributes.size();
    for (const std::string& step : scope.path) cost += sizeof(std::string) + step.size();
    charge(scope, cost);
    Node node;
    node.domain = proto.domain;
    node.op = proto.op;
    node.opset = proto.opset > 0 ? proto.opset : opset_of(node.domain, scope.call);
    node.origin =
        std::make_shared<Origin>(Origin{static_cast<int64_t>(index), std::string(proto.name),
                                        qualified_name(node.domain, node.op), node.opset, scope.path});
    return node;
  }

  void read_nodes(const std::vector<NodeProto>& nodes, const std::vector<Ids>& outputs, const Scope& scope) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      Node node = start_node(nodes[i], i, scope);
      node.outputs = outputs[i];
      try {
        read_node(nodes[i], node, scope);
      } catch (const Error& error) {
        if (!is_local(error)) throw Error(diagnose(node, error));
        for (Diagnostic& problem : diagnose(node, error)) problems_.push_back(std::move(problem));
      }
    }
  }

  void read_node(const NodeProto& proto, Node& node, const Scope& scope) {
    require(!node.op.empty(), "node {} has no operator", node.origin->index);
    if (is_internal_domain(node.domain)) {
      fail(ErrorCode::unsupported_operator, "the domain {} is reserved for Planish's own use", node.domain);
    }
    if (proto.attributes.size() > kMaxAttributes) {
      fail(ErrorCode::limit_exceeded, "it has more than {} attributes", kMaxAttributes);
    }
    for (const std::string_view name : proto.inputs) {
      node.inputs.push_back(name.empty() ? kNoValue : scope.find(name, scope.draft));
    }
    const auto function = functions_.find({proto.domain, proto.op, proto.overload});
    if (function != functions_.end() &&
        (!proto.overload.empty() || find_operator(node.domain, node.op, node.opset) == nullptr)) {
      return inline_call(*function->second, proto, node, scope);
    }
    require(proto.overload.empty(), "the model has no function with the overload \"{}\"", proto.overload);
    require(node.opset > 0, "the model imports no opset for its domain");
    read_attributes(proto, node, scope);
    scope.draft.graph.nodes.push_back(std::move(node));
  }

  void read_attributes(const NodeProto& proto, Node& node, const Scope& scope) {
    std::vector<std::pair<std::string_view, std::unique_ptr<Draft>>> subgraphs;
    for (const AttributeProto& written : proto.attributes) {
      const BoundAttribute bound = scope.bind(written);
      if (bound.proto == nullptr) continue;
      require(!node.attrs.has(written.name), "it has two attributes named {}", written.name);
      Attribute attribute;
      if (bound.proto->value_field == attribute_field::g) {
        subgraphs.emplace_back(written.name,
                               read_subgraph(bound, scope.draft, path_into(*node.origin, written.name)));
      } else {
        attribute = read_attribute(*bound.proto, tensors_);
        // Calls share their tensors.
        charge(scope, attribute.kind == Attribute::Kind::tensor ? kPartCost * attribute.tensors.size()
                                                                : 4 * bound.proto->message.size());
      }
      charge(scope, written.name.size());
      attribute.name = written.name;
      node.attrs.set(std::move(attribute));
    }

    Ids captures;
    std::unordered_set<ValueId> seen;
    for (const auto& [name, draft] : subgraphs) {
      std::ranges::copy_if(draft->captured(), std::back_inserter(captures),
                           [&](ValueId id) { return seen.insert(id).second; });
    }
    for (const auto& [name, draft] : subgraphs) {
      for (const ValueId id : captures) spend(kNodeCost + 2 * scope.draft.graph.values[id].name.size());
      node.attrs.set({name, std::make_shared<const Graph>(draft->finish(captures))});
    }
    node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
    node.capture_count = captures.size();
  }

  std::unique_ptr<Draft> read_subgraph(const BoundAttribute& bound, Draft& parent,
                                       std::vector<std::string> path) {
    const auto [entry, is_new] = subgraphs_.try_emplace(bound.proto->message.data());
    if (is_new) entry->second.merge(bytes_of(bound.proto->message, attribute_field::g));
    auto draft = std::make_unique<Draft>(&parent);
    Scope scope{.draft = *draft, .call = bound.scope->call, .outer = bound.scope, .path = std::move(path)};
    read_graph(entry->second, scope);
    return draft;
  }

  void inline_call(const FunctionProto& function, const NodeProto& proto, const Node& node,
                   const Scope& caller) {
    for (const Call* call = &caller.call; call != nullptr; call = call->caller) {
      if (call->function == &function) fail(ErrorCode::invalid_model, "the function calls itself");
    }
    require(node.inputs.size() <= function.inputs.size(), "the function takes {} inputs, but is given {}",
            function.inputs.size(), node.inputs.size());
    require(node.outputs.size() <= function.outputs.size(),
            "the function has {} outputs, but {} are asked for", function.outputs.size(),
            node.outputs.size());

    Call call{.function = &function, .caller = &caller.call, .opsets = function.opsets};
    call.opsets.insert(caller.call.opsets.begin(), caller.call.opsets.end());
    call.prefix = text("{}{}/", caller.call.prefix, proto.name.empty() ? proto.op : proto.name);
    Scope body{.draft = caller.draft, .call = call, .path = path_into(*node.origin, "function")};
    charge(body, kPartCost * (call.opsets.size() + function.inputs.size() + function.defaults.size()));
    for (const AttributeProto& fallback : function.defaults)
      call.arguments[fallback.name] = {&fallback, &body};
    for (const AttributeProto& given : proto.attributes) {
      if (const BoundAttribute bound = caller.bind(given); bound.proto != nullptr)
        call.arguments[given.name] = bound;
    }
    for (size_t i = 0; i < function.inputs.size(); ++i) define(body, function.inputs[i], node.input(i));

    Results results;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) results.emplace(function.outputs[i], node.outputs[i]);
    }
    read_nodes(function.nodes, declare_outputs(function.nodes, body, results), body);

    // A function may return an input, or one value twice.
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      const ValueId result = body.find(function.outputs[i], body.draft);
      if (result == node.outputs[i] && std::ranges::find(node.inputs, result) == node.inputs.end()) continue;
      require(result != kNoValue, "its output {} is an input that was left out", i);
      charge(body, kNodeCost);
      const int64_t opset = std::max<int64_t>(opset_of("", call), 1);
      append_identity(body.draft.graph, result, node.outputs[i], opset).origin = node.origin;
    }
  }

  TensorReader& tensors_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  /// By position in the file: those in a function are read at every call.
  std::unordered_map<const char*, GraphProto> subgraphs_;
  std::vector<Diagnostic> problems_;
  size_t spent_ = 0;
};

}  // namespace

Graph read_graph(const GraphProto& proto, const Opsets& opsets, std::span<const FunctionProto> functions,
                 TensorReader& tensors) {
  return GraphReader(functions, tensors).read_main(proto, opsets);
}

}  // namespace planish::onnx
