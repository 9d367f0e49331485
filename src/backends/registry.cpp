#include "backends/registry.hpp"

#include <algorithm>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/onnxruntime/backend.hpp"
#include "base/fail.hpp"
#include "passes/passes.hpp"
#include "runtime/names.hpp"

namespace planish {
namespace {

using Names = std::vector<std::string>;

const Backend* backend_named(std::string_view name) {
  if (name == "cpu") return &cpu::backend();
  if (name != "cuda") return ort::backend_named(name);
  static const std::unique_ptr<Backend> kCuda = cuda::make_backend(cpu::backend());
  return kCuda.get();
}

Diagnostic unknown(std::string_view backend) {
  return {ErrorCode::backend_unavailable,
          text("this release has no backend \"{}\"; it has {}", backend,
               quoted_list({"cpu", "tensorrt", "onnxruntime:<provider>", "cuda"}))};
}

Names precision_names(const Backend& backend) {
  Names names;
  for (const Precision precision : backend.precisions()) names.emplace_back(to_string(precision));
  return names;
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
      const Backend* const backend = backend_named(name);
      if (backend == nullptr) continue;
      add_new(precisions, precision_names(*backend));
      add_new(switches, optimizations(name));
      add_new(targets, backend->targets());
    }
  }

  Names precisions;
  Names switches;
  Names targets;
};

}  // namespace

const Backend& find_backend(std::string_view name) {
  const Backend* const backend = backend_named(name);
  if (backend == nullptr) throw Error({unknown(name)});
  return *backend;
}

bool is_external(std::string_view name) {
  return backend_named(name) != nullptr && backend_named(name)->is_external();
}

std::vector<std::string> optimizations(std::string_view backend) {
  if (is_external(backend)) return {};
  Names names = pass_names();
  add_new(names, find_backend(backend).switches());
  return names;
}

std::vector<std::string> unknown_switches(const BuildOptions& options) {
  const Vocabulary known(options.backend);
  Names names = options.disable;
  std::erase_if(names, [&](const std::string& name) { return std::ranges::count(known.switches, name) > 0; });
  return names;
}

std::vector<Diagnostic> check_options(const BuildOptions& options) {
  if (options.backend.empty()) return {{ErrorCode::invalid_option, "the list of backends is empty"}};
  std::vector<Diagnostic> problems;
  // A name that a later release may have is passed over, like any backend that is missing.
  if (std::ranges::none_of(options.backend, backend_named)) {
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
  if (options.precision == "int8") {
    problems.push_back(
        {ErrorCode::invalid_option,
         "int8 needs samples, and seldom suits every layer; give samples and max_error (--samples "
         "and --max-error) in place of a precision"});
  } else {
    check({options.precision}, "precision", known.precisions);
  }
  check(options.disable, "optimisation", known.switches);
  check(options.targets, "target", known.targets);
  return problems;
}

void check_precision(std::string_view backend, const std::string& precision) {
  const Names precisions = precision_names(find_backend(backend));
  if (std::ranges::count(precisions, precision) > 0) return;
  fail(ErrorCode::invalid_option, "\"{}\" has no precision \"{}\"; it has {}", backend, precision,
       quoted_list(precisions));
}

}  // namespace planish
