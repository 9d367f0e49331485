#include "graph/printer.hpp"

#include <ranges>
#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish {
namespace {

// Enough for shapes, axes and pads; anything longer is a weight.
constexpr size_t kMaxElements = 8;
constexpr size_t kMaxCharacters = 60;

/// Text from a file must not move the cursor or start a line.
std::string escaped(std::string_view raw) {
  std::string result;
  for (const char c : raw) {
    const auto byte = static_cast<unsigned char>(c);
    result += byte < 0x20 || byte == 0x7F ? text("\\x{:02x}", byte) : std::string(1, c);
  }
  return result;
}

std::string in_quotes(std::string_view raw) {
  if (raw.size() > kMaxCharacters) return text("<{} bytes>", raw.size());
  return text("\"{}\"", escaped(raw));
}

std::string listed(size_t count, bool is_list, FunctionRef<std::string(size_t)> item) {
  if (count > kMaxElements) return text("<{} values>", count);
  std::vector<std::string> items(count);
  for (size_t i = 0; i < count; ++i) items[i] = item(i);
  return is_list ? text("[{}]", fmt::join(items, ", ")) : text("{}", fmt::join(items, ", "));
}

/// " = [1, -1]" for a scalar or a few integers, which say what a node does; nothing for weights.
std::string contents(const Tensor& tensor) {
  const auto count = static_cast<size_t>(tensor.size());
  const auto show = [&](FunctionRef<std::string(size_t)> item) {
    return " = " + listed(count, tensor.rank() > 0, item);
  };
  if (count == 1 && is_float(tensor.dtype())) {
    return show([&](size_t) { return text("{:.7g}", to_double(aligned(tensor))); });
  }
  if (count > kMaxElements || !(is_integer(tensor.dtype()) || tensor.dtype() == DType::boolean)) return "";
  const Ints values = to_ints(aligned(tensor));
  const bool is_unsigned = tensor.dtype() == DType::uint64;
  return show([&](size_t i) {
    return is_unsigned ? text("{}", static_cast<uint64_t>(values[i])) : text("{}", values[i]);
  });
}

std::string value_of(const Attribute& attribute) {
  if (attribute.type) return escaped(to_string(*attribute.type));
  return listed(attribute.size(), attribute.is_list, [&](size_t i) {
    if (attribute.kind == Attribute::Kind::integer) return text("{}", attribute.ints[i]);
    if (attribute.kind == Attribute::Kind::real) return text("{}", attribute.floats[i]);
    if (attribute.kind == Attribute::Kind::string) return in_quotes(attribute.strings[i]);
    return to_string(Fact::of(attribute.tensors[i])) + contents(attribute.tensors[i]);
  });
}

class Printer {
 public:
  Printer(const Graph& graph, std::string indent) : graph_(graph), indent_(std::move(indent)) {}

  std::string graph() const {
    const Printer inside(graph_, indent_ + "  ");
    std::string result = text("graph {}({}) {{\n", escaped(graph_.name), declarations(graph_.inputs));
    std::vector<bool> is_given(graph_.values.size());
    for (const ValueId id : graph_.inputs) is_given[id] = true;
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      const Tensor& constant = graph_.fact(id).constant;
      if (constant && !is_given[id])
        result += text("{}const {}{}\n", inside.indent_, declaration(id), contents(constant));
    }
    for (const Node& node : graph_.nodes) result += inside.indent_ + inside.node(node) + "\n";
    return result + text("{}return {}\n{}}}", inside.indent_, declarations(graph_.outputs), indent_);
  }

  std::string node(const Node& node) const {
    std::string result = text("{} = {}({})", declarations(node.outputs),
                              escaped(qualified_name(node.domain, node.op)), names(node.own_inputs()));
    if (node.capture_count > 0) result += text(" reading ({})", names(node.captures()));
    std::string attributes;
    std::string subgraphs;
    for (const Attribute& attribute : node.attrs) {
      if (attribute.graph) {
        const std::string deeper = indent_ + "  ";
        subgraphs +=
            text("\n{}{}: {}", deeper, escaped(attribute.name), Printer(*attribute.graph, deeper).graph());
      } else {
        attributes +=
            text("{}{}={}", attributes.empty() ? "" : ", ", escaped(attribute.name), value_of(attribute));
      }
    }
    if (!attributes.empty()) result += text(" {{{}}}", attributes);
    if (node.origin && !node.origin->name.empty()) result += "  # " + escaped(node.origin->name);
    return result + subgraphs;
  }

 private:
  std::string name(ValueId id) const {
    if (id == kNoValue) return "_";
    return graph_.values[id].name.empty() ? text("%{}", id) : escaped(graph_.values[id].name);
  }

  std::string names(std::span<const ValueId> ids) const {
    return text("{}", fmt::join(ids | std::views::transform([&](ValueId id) { return name(id); }), ", "));
  }

  std::string declaration(ValueId id) const {
    if (id == kNoValue || graph_.fact(id).kind == Fact::Kind::unknown) return name(id);
    return text("{}: {}", name(id), escaped(to_string(graph_.fact(id))));
  }

  std::string declarations(const Ids& ids) const {
    return text("{}",
                fmt::join(ids | std::views::transform([&](ValueId id) { return declaration(id); }), ", "));
  }

  const Graph& graph_;
  std::string indent_;
};

}  // namespace

std::string to_string(const Graph& graph) {
  return Printer(graph, "").graph();
}

std::string to_string(const Graph& graph, const Node& node) {
  return Printer(graph, "").node(node);
}

}  // namespace planish
