// Reading is running: the document is a program, and each operation that it calls adds nodes to the graph.
#include "formats/nnef/reading/reader.hpp"

#include <algorithm>
#include <utility>

#include "formats/names.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/reading/call.hpp"
#include "formats/nnef/reading/graph_text.hpp"
#include "formats/nnef/reading/library.hpp"
#include "formats/nnef/reading/literals.hpp"
#include "formats/nnef/reading/syntax.hpp"
#include "formats/nnef/tensor_file.hpp"
#include "formats/onnx/opsets.hpp"
#include "formats/wiring.hpp"
#include "ops/registry.hpp"

namespace planish::nnef {
namespace {

using Form = Expression::Kind;

// Fragments can call themselves, or each double the work of the last.
constexpr size_t kMaxDepth = 200;
constexpr size_t kMaxSteps = size_t{1} << 23;
constexpr size_t kStepsPerCall = 40;
constexpr int64_t kIrVersion = 10;
// The one that came with it. Below this, operators lack attributes and types that their nodes may use.
constexpr int64_t kOldestOpset = 21;

const Operation* find_operation(std::string_view name) {
  for (const auto family :
       {arithmetic_operations(), movement_operations(), window_operations(), tract_operations()}) {
    if (const auto found = std::ranges::find(family, name, &Operation::name); found != family.end())
      return &*found;
  }
  return nullptr;
}

std::vector<std::string_view> words_of(std::string_view list) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < list.size(); start += words.back().size() + 1) {
    words.push_back(list.substr(start, list.find(' ', start) - start));
  }
  return words;
}

/// Arguments in order, each with its label if it has one.
using Arguments = std::vector<std::pair<std::string_view, Item>>;

Scope by_parameter(const std::vector<std::string_view>& parameters, const Arguments& arguments) {
  require(arguments.size() <= parameters.size(), "takes {} arguments, but has {}", parameters.size(),
          arguments.size());
  Scope scope;
  for (const auto& [label, value] : arguments) {
    const std::string_view name = label.empty() ? parameters[scope.size()] : label;
    require(label.empty() || std::ranges::count(parameters, name) > 0, "has no parameter named {}", name);
    require(scope.emplace(name, value).second, "{} is given twice", name);
  }
  return scope;
}

void assign(const Expression& target, const Item& value, Scope& scope) {
  if (target.kind == Form::name) {
    scope[target.text] = value;
    return;
  }
  require(target.kind == Form::array || target.kind == Form::tuple, "only names can be assigned to");
  const Items& items = value.as_list(target.parts.size());
  for (size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
}

/// Makes it a graph as read: every value has a name of its own, and no node a definition yet.
void finish(Graph& graph, UniqueNames& names) {
  remove_unused(graph);
  for (ValueInfo& value : graph.values) {
    if (value.name.empty()) value.name = names.claim("value");
  }
  for (Node& node : graph.nodes) node.def = nullptr;
  edit_subgraphs(graph, [&](Graph& body) { finish(body, names); });
}

class Reader final : public Program {
 public:
  explicit Reader(const Members& files)
      : files_(files), text_(graph_text(files.at(kGraphFile).view)), document_(parse_document(text_)) {
    document_.fragments.merge(parse_document(kLibrary).fragments);
    for (const std::string_view symbol : document_.symbols) {
      symbols_[symbol] = {.kind = Item::Kind::symbol, .text = std::string(symbol)};
    }
  }

  Graph read() {
    Graph graph;
    graph.name = document_.graph.name;
    Builder builder(graph);
    Frame frame{builder};
    for (const Statement& statement : document_.graph.body) {
      const size_t first = graph.nodes.size();
      const Origin origin{&statement - document_.graph.body.data(), std::string(statement.target.text),
                          std::string(statement.value.kind == Form::call ? statement.value.text : "")};
      try {
        assign(statement.target, evaluate(statement.value, frame), frame.scope);
      } catch (const Error& error) {
        fail(error.code(), "graph.nnef, line {}: {}", statement.line, error.what());
      }
      const auto shared = std::make_shared<const Origin>(origin);
      for (size_t i = first; i < graph.nodes.size(); ++i) graph.nodes[i].origin = shared;
    }
    connect(graph, frame);
    return graph;
  }

  const Fragment& fragment(std::string_view name) const override {
    const auto found = document_.fragments.find(name);
    if (found == document_.fragments.end())
      fail(ErrorCode::unsupported_operator, "there is no operation named {}", name);
    return found->second;
  }

  Items run(const Fragment& fragment, Scope arguments, Builder& builder) override {
    Frame frame{builder, std::move(arguments)};
    for (const auto& [name, value] : fragment.defaults) {
      if (!frame.scope.contains(name)) frame.scope[name] = evaluate(value, frame);
    }
    for (const Statement& statement : fragment.body)
      assign(statement.target, evaluate(statement.value, frame), frame.scope);
    Items results;
    for (const std::string_view name : fragment.results) results.push_back(look_up(name, frame));
    return results;
  }

  Tensor variable(std::string_view label) const override {
    const auto found = files_.find(file_of(label));
    if (found == files_.end())
      fail(ErrorCode::invalid_model, "the tensor file {} is missing", file_of(label));
    return read_tensor(found->first, found->second);
  }

  bool is_for_tract() const override { return document_.is_for_tract; }

 private:
  struct Frame {
    Builder& builder;
    Scope scope{};
  };

  /// Sets the inputs and outputs, and names the values after their identifiers.
  void connect(Graph& graph, Frame& frame) const {
    Ids inputs;
    for (const std::string_view name : document_.graph.parameters) {
      inputs.push_back(look_up(name, frame).as_tensor(frame.builder).id());
      graph.values[inputs.back()].name = name;
    }
    Ids sorted = inputs;
    std::ranges::sort(sorted);
    if (sorted != graph.inputs)
      fail(ErrorCode::invalid_model, "the graph's inputs and its externals are not the same");
    for (const std::string_view name : document_.graph.results)
      graph.outputs.push_back(look_up(name, frame).as_tensor(frame.builder).id());
    graph.inputs = inputs;
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string name(document_.graph.results[i]);
      ValueId& id = graph.outputs[i];
      if (graph.values[id].name.empty()) graph.values[id].name = name;
      if (graph.values[id].name == name) continue;
      const ValueId alias = graph.add_value(Fact::tensor(graph.fact(id).dtype, graph.fact(id).shape), name);
      append_identity(graph, std::exchange(id, alias), alias, kLatestOpset);
    }
    UniqueNames names;
    for (const auto& [name, item] : frame.scope) {
      names.claim(std::string(name));
      if (item.kind == Item::Kind::tensor && graph.values[item.id].name.empty())
        graph.values[item.id].name = name;
    }
    finish(graph, names);
  }

  const Item& look_up(std::string_view name, const Frame& frame) const {
    for (const Scope* scope : {&frame.scope, &symbols_}) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    fail(ErrorCode::invalid_model, "{} is not defined", name);
  }

  void spend(size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) fail(ErrorCode::limit_exceeded, "the graph expands too far");
  }

  Item evaluate(const Expression& expression, Frame& frame) {
    if (++depth_ > kMaxDepth) fail(ErrorCode::limit_exceeded, "fragments are nested too deeply");
    Item value = value_of(expression, frame);
    --depth_;
    spend(value.weight + value.text.size() / sizeof(Item));
    return value;
  }

  Item value_of(const Expression& expression, Frame& frame) {
    switch (expression.kind) {
      case Form::integer:
        return Item::whole(expression.integer);
      case Form::logical:
        return Item::flag(expression.integer != 0);
      case Form::real:
        return {.kind = Item::Kind::real, .real = expression.real};
      case Form::string:
        return {.kind = Item::Kind::string, .text = unescaped(expression.text)};
      case Form::name:
        return look_up(expression.text, frame);
      case Form::choice:
        return evaluate(expression.parts[evaluate(expression.parts[1], frame).as_int() != 0 ? 0 : 2], frame);
      case Form::comprehension:
        return comprehend(expression.parts, frame);
      default:
        break;
    }
    Items parts;
    for (const Expression& part : expression.parts) parts.push_back(evaluate(part, frame));
    if (expression.kind == Form::array || expression.kind == Form::tuple) return Item::list(std::move(parts));
    if (std::optional<Item> known = compute(expression, parts, frame.builder)) return *std::move(known);
    Arguments arguments;
    for (size_t i = 0; i < parts.size(); ++i)
      arguments.emplace_back(expression.parts[i].label, std::move(parts[i]));
    return call(operation_of(expression), expression.type, arguments, frame.builder);
  }

  Item comprehend(const std::vector<Expression>& parts, Frame& frame) {
    Items arrays;
    for (size_t i = 0; i + 2 < parts.size(); ++i) arrays.push_back(evaluate(parts[i], frame));
    spend(frame.scope.size());
    Frame inner = frame;
    Items items;
    const size_t length = arrays[0].as_list().size();
    for (size_t turn = 0; turn < length; ++turn) {
      for (size_t i = 0; i < arrays.size(); ++i)
        inner.scope[parts[i].label] = arrays[i].as_list(length)[turn];
      if (evaluate(parts[arrays.size()], inner).as_int() != 0) items.push_back(evaluate(parts.back(), inner));
    }
    return Item::list(std::move(items));
  }

  Item call(std::string_view name, std::string_view type, const Arguments& arguments, Builder& builder) {
    spend(kStepsPerCall);
    const Operation* operation = document_.fragments.contains(name) ? nullptr : find_operation(name);
    if (operation == nullptr) {
      const Fragment& called = fragment(name);
      Items results = run(called, by_parameter(called.parameters, arguments), builder);
      return results.size() == 1 ? results[0] : Item::list(std::move(results));
    }
    try {
      return operation->run(
          {*this, builder, by_parameter(words_of(operation->parameters), arguments), type, operation->onnx});
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", name, error.what());
    } catch (const Undetermined&) {
      fail(ErrorCode::invalid_node, "{}: needs a size that is only a symbol here", name);
    }
  }

  const Members& files_;
  std::string text_;
  Document document_;
  Scope symbols_;
  size_t depth_ = 0;
  size_t steps_ = 0;
};

}  // namespace

Model read_model(const Members& files) try {
  if (const auto quantisation = files.find("graph.quant");
      quantisation != files.end() && quantisation->second.view.find(';') != std::string_view::npos) {
    fail(ErrorCode::unsupported_operator, "quantised NNEF, which has a graph.quant, is not supported");
  }
  Model model;
  model.graph = Reader(files).read();
  model.ir_version = kIrVersion;
  model.opsets[""] = kLatestOpset;
  // Other programs refuse an opset that is newer than they are.
  for (int64_t opset = kOldestOpset; opset < model.opsets[""]; ++opset) onnx::lower_opset(model, opset);
  return model;
} catch (const Undetermined&) {
  fail(ErrorCode::invalid_model, "graph.nnef needs the rank of a tensor that has none until it is run");
}

}  // namespace planish::nnef
