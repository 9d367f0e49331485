#include "api/backends.hpp"

#include <algorithm>

#include "api/names.hpp"
#include "backends/cpu/backend.hpp"
#include "base/fail.hpp"
#include "passes/passes.hpp"

namespace planish {
namespace {

using Names = std::vector<std::string>;

struct Entry {
  std::string name;
  Names precisions;
  /// Where this build or machine lacks it, throws `backend_unavailable` with what to install.
  const Backend& (*backend)();
};

const std::vector<Entry>& table() {
  static const std::vector<Entry> kEntries{
      {"cpu", {"fp32"}, cpu::backend},
  };
  return kEntries;
}

const Entry* find_entry(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &Entry::name);
  return found != table().end() ? &*found : nullptr;
}

Diagnostic unknown(std::string_view backend) {
  Names names;
  for (const Entry& entry : table()) names.push_back(entry.name);
  return {ErrorCode::backend_unavailable,
          text("this release has no backend \"{}\"; it has {}", backend, quoted_list(names))};
}

const Entry& entry_for(std::string_view name) {
  const Entry* entry = find_entry(name);
  if (entry == nullptr) throw Error({unknown(name)});
  return *entry;
}

void add_new(Names& names, const Names& more) {
  for (const std::string& name : more) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

/// The names that any of some backends takes.
struct Vocabulary {
  Names precisions;
  Names switches = pass_names();
  Names targets;
  /// False if one of them is missing here, and so cannot tell its switches and targets.
  bool is_whole = true;

  void add(const Entry& entry) {
    add_new(precisions, entry.precisions);
    try {
      add_new(switches, entry.backend().switches());
      add_new(targets, entry.backend().targets());
    } catch (const Error&) {
      is_whole = false;
    }
  }
};

}  // namespace

const Backend& find_backend(std::string_view name) {
  return entry_for(name).backend();
}

std::vector<std::string> optimizations(std::string_view backend) {
  Names names = pass_names();
  add_new(names, find_backend(backend).switches());
  return names;
}

std::vector<Diagnostic> check_options(const BuildOptions& options) {
  if (options.backend.empty()) return {{ErrorCode::invalid_option, "the list of backends is empty"}};
  std::vector<Diagnostic> problems;
  Vocabulary known;
  for (const std::string& name : options.backend) {
    if (const Entry* entry = find_entry(name)) {
      known.add(*entry);
    } else {
      problems.push_back(unknown(name));
    }
  }
  if (problems.size() == options.backend.size()) return problems;
  // A later release may have the others, so they are passed over like any that is missing.
  problems.clear();
  const auto check = [&](const Names& names, std::string_view what, const Names& allowed) {
    for (const std::string& name : names) {
      if (std::ranges::count(allowed, name) > 0) continue;
      problems.push_back(
          {ErrorCode::invalid_option, text("there is no {} \"{}\" for {}; there are {}", what, name,
                                           quoted_list(options.backend), quoted_list(allowed))});
    }
  };
  check({options.precision}, "precision", known.precisions);
  if (known.is_whole) {
    check(options.disable, "optimisation", known.switches);
    check(options.targets, "target", known.targets);
  }
  return problems;
}

void check_precision(std::string_view backend, const std::string& precision) {
  const Names& precisions = entry_for(backend).precisions;
  if (std::ranges::count(precisions, precision) > 0) return;
  fail(ErrorCode::invalid_option, "\"{}\" has no precision \"{}\"; it has {}", backend, precision,
       quoted_list(precisions));
}

}  // namespace planish
