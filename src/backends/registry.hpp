// The backends that a build can name, and the options that each takes.
#pragma once

#include "planish/engine.hpp"
#include "runtime/backend.hpp"

namespace planish {

/// Throws `backend_unavailable` if this release has none of that name. Whether this machine has what the
/// backend needs shows only when it is used.
const Backend& find_backend(std::string_view name);

/// False for a name that this release lacks.
bool is_external(std::string_view name);

/// What is wrong with the options that can be told without the model: whatever none of the chosen backends
/// takes.
std::vector<Diagnostic> check_options(const BuildOptions& options);

/// The names in `disable` that none of the chosen backends has.
std::vector<std::string> unknown_switches(const BuildOptions& options);

/// Throws `invalid_option` if this backend lacks the precision, and `backend_unavailable` if there is none.
void check_precision(std::string_view backend, const std::string& precision);

}  // namespace planish
