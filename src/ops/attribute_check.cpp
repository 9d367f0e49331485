#include "ops/attribute_check.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

#include "ops/registry.hpp"

namespace planish {
namespace {

/// One word of `OpDef::attributes`.
struct ListedAttribute {
  std::string_view name;
  OpsetRange opsets;
  /// The number of an input, or the name of an attribute.
  std::string_view replacement;
};

/// Removes the mark and all after it from the word, and gives what followed the mark.
std::string_view cut_at(std::string_view& word, std::string_view mark) {
  const size_t at = word.find(mark);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = word.substr(at + mark.size());
  word = word.substr(0, at);
  return rest;
}

std::vector<ListedAttribute> listed_attributes(const OpDef& def) {
  std::vector<ListedAttribute> list;
  for (std::string_view rest = def.attributes; !rest.empty();) {
    ListedAttribute& entry = list.emplace_back();
    entry.name = rest;
    rest = cut_at(entry.name, " ");
    entry.replacement = cut_at(entry.name, "->");
    const std::string_view until = cut_at(entry.name, "<");
    const std::string_view since = cut_at(entry.name, ">=");
    std::from_chars(until.data(), until.data() + until.size(), entry.opsets.until);
    std::from_chars(since.data(), since.data() + since.size(), entry.opsets.since);
  }
  return list;
}

/// What every form of the node's operator lists, oldest form first, each cut to that form's own opsets.
std::vector<ListedAttribute> attribute_history(const Node& node) {
  std::vector<ListedAttribute> history;
  for (int64_t until = INT64_MAX; const OpDef* def = find_operator(node.domain, node.op, until - 1);) {
    std::vector<ListedAttribute> list = listed_attributes(*def);
    for (ListedAttribute& entry : list)
      entry.opsets = {std::max(entry.opsets.since, def->since), std::min(entry.opsets.until, until)};
    history.insert(history.begin(), list.begin(), list.end());
    until = def->since;
  }
  return history;
}

/// Levenshtein's distance, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (lower(c) == lower(b[j]) ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

bool is_near_miss(std::string_view written, std::string_view name) {
  const size_t max_edits = name.size() < 3 ? 0 : name.size() < 6 ? 1 : 2;
  return written.size() <= name.size() + max_edits && edit_distance(written, name) <= max_edits;
}

/// Of an attribute that the node's opset lacks and another has. Empty if none has it.
std::string fate_of(std::string_view name, int64_t opset, const std::vector<ListedAttribute>& history) {
  const ListedAttribute* last = nullptr;
  for (const ListedAttribute& entry : history) {
    if (entry.name != name) continue;
    if (entry.opsets.since > opset) return text("it needs opset {} or later", entry.opsets.since);
    last = &entry;
  }
  if (last == nullptr) return "";
  if (last->replacement.empty()) return text("it was removed in opset {}", last->opsets.until);
  const bool is_input = std::isdigit(last->replacement.front()) != 0;
  return text("from opset {} it is {} {}", last->opsets.until, is_input ? "input" : "the attribute",
              last->replacement);
}

std::string advice_on(const Node& node, std::string_view written) {
  const std::vector<ListedAttribute> history = attribute_history(node);
  if (std::string fate = fate_of(written, node.opset, history); !fate.empty()) return fate;
  std::vector<std::string_view> taken;
  for (const ListedAttribute& entry : history) {
    if (!entry.opsets.contains(node.opset)) continue;
    if (is_near_miss(written, entry.name)) return text("did you mean \"{}\"?", entry.name);
    taken.push_back(entry.name);
  }
  for (const ListedAttribute& entry : history) {
    if (is_near_miss(written, entry.name))
      return text("if \"{}\" is meant, {}", entry.name, fate_of(entry.name, node.opset, history));
  }
  return taken.empty() ? "it takes none" : fmt::format("it takes {}", fmt::join(taken, ", "));
}

bool takes_attribute(const Node& node, std::string_view name, int64_t opset) {
  const OpDef* const def = find_operator(node.domain, node.op, opset);
  if (def == nullptr) return true;
  const std::optional<OpsetRange> opsets = opsets_with_attribute(*def, name);
  // The end of an open range is itself a number that a file can give as its opset.
  return opsets && opsets->contains(std::min(opset, INT64_MAX - 1));
}

void add_unknown_attributes(const Node& node, std::vector<Diagnostic>& problems) {
  for (const Attribute& attribute : node.attrs) {
    if (takes_attribute(node, attribute.name, node.opset)) continue;
    problems.push_back(
        diagnose(node, ErrorCode::invalid_node,
                 text("has no attribute \"{}\"; {}", attribute.name, advice_on(node, attribute.name))));
  }
}

}  // namespace

std::optional<OpsetRange> opsets_with_attribute(const OpDef& def, std::string_view name) {
  // ONNX leaves names that start with two underscores to tools.
  if (def.attributes == kAnyAttributes || is_internal_domain(def.domain) || name.starts_with("__"))
    return OpsetRange();
  // A hint on reusing memory, which many of the first operators had.
  if (name == "consumed_inputs" && def.domain.empty() && def.since < 6) return OpsetRange{.until = 6};
  for (const ListedAttribute& entry : listed_attributes(def)) {
    if (entry.name == name) return entry.opsets;
  }
  return std::nullopt;
}

bool keeps_attributes(const Node& node, int64_t opset) {
  return std::ranges::all_of(node.attrs, [&](const Attribute& attribute) {
    return takes_attribute(node, attribute.name, opset) || !takes_attribute(node, attribute.name, node.opset);
  });
}

std::vector<Diagnostic> unknown_attributes(const Graph& graph) {
  std::vector<Diagnostic> problems;
  for_each_node(graph, [&](const Node& node) {
    if (node.def == nullptr) add_unknown_attributes(node, problems);
  });
  return problems;
}

std::vector<Diagnostic> excuse_unknown_attributes(Graph& graph) {
  std::vector<Diagnostic> problems;
  for (Node& node : graph.nodes) {
    const size_t before = problems.size();
    add_unknown_attributes(node, problems);
    if (problems.size() > before) node.def = find_operator(node.domain, node.op, node.opset);
  }
  edit_subgraphs(graph, [&](Graph& subgraph) {
    std::ranges::move(excuse_unknown_attributes(subgraph), std::back_inserter(problems));
  });
  return problems;
}

bool has_excused_attributes(const Graph& graph) {
  std::vector<Diagnostic> problems;
  for_each_node(graph, [&](const Node& node) {
    if (node.def != nullptr) add_unknown_attributes(node, problems);
  });
  return !problems.empty();
}

}  // namespace planish
