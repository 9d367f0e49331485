#include "api/backends.hpp"

#include <algorithm>

#include "api/names.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/onnxruntime/providers.hpp"
#include "base/fail.hpp"
#include "passes/passes.hpp"

namespace planish {
namespace {

using Names = std::vector<std::string>;

constexpr const char* kAnyProvider = "onnxruntime:<provider>";

struct Entry {
  std::string name;
  Names precisions;
  /// Where this build or machine lacks it, throws `backend_unavailable` with what to install. Null
  /// for those that are delegated.
  const Backend& (*backend)();
};

const Backend& cuda_backend() {
  static const std::unique_ptr<Backend> kBackend = cuda::make_backend(cpu::backend());
  return *kBackend;
}

const std::vector<Entry>& table() {
  static const std::vector<Entry> kEntries{
      {"cpu", {"fp32", "bf16", "fp16"}, cpu::backend},
      {"tensorrt", {"fp32", "fp16", "bf16"}, nullptr},
      {kAnyProvider, {"fp32"}, nullptr},
      {"cuda", {"fp32", "tf32", "fp16", "bf16"}, cuda_backend},
  };
  return kEntries;
}

const Entry* find_entry(std::string_view name) {
  if (const auto provider = ort::provider_of(name))
    name = *provider == "tensorrt" ? "tensorrt" : kAnyProvider;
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
  explicit Vocabulary(const Names& backends) {
    for (const std::string& name : backends) {
      const Entry* const entry = find_entry(name);
      if (entry == nullptr) continue;
      add_new(precisions, entry->precisions);
      try {
        add_new(switches, optimizations(name));
        if (!is_delegated(name)) add_new(targets, entry->backend().targets());
      } catch (const Error&) {
        is_whole = false;
      }
    }
  }

  Names precisions;
  Names switches;
  Names targets;
  /// False if one of them is missing here, and so cannot tell its switches and targets.
  bool is_whole = true;
};

}  // namespace

bool is_delegated(std::string_view name) {
  return ort::provider_of(name).has_value();
}

const Backend& find_backend(std::string_view name) {
  if (is_delegated(name))
    fail(ErrorCode::invalid_option, "\"{}\" hands the model to ONNX Runtime, so Planish has no steps for it",
         name);
  return entry_for(name).backend();
}

std::vector<std::string> optimizations(std::string_view backend) {
  if (is_delegated(backend)) return {};
  Names names = pass_names();
  add_new(names, find_backend(backend).switches());
  return names;
}

std::vector<std::string> unknown_switches(const BuildOptions& options) {
  const Vocabulary known(options.backend);
  Names names = options.disable;
  std::erase_if(names, [&](const std::string& name) {
    return !known.is_whole || std::ranges::count(known.switches, name) > 0;
  });
  return names;
}

std::vector<Diagnostic> check_options(const BuildOptions& options) {
  if (options.backend.empty()) return {{ErrorCode::invalid_option, "the list of backends is empty"}};
  std::vector<Diagnostic> problems;
  // A name that a later release may have is passed over, like any backend that is missing.
  if (std::ranges::none_of(options.backend, find_entry)) {
    for (const std::string& name : options.backend) problems.push_back(unknown(name));
    return problems;
  }
  const Vocabulary known(options.backend);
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
