#pragma once

#include "planish/context.hpp"

namespace planish {

/// As `read_arrays`. Errors call the content `name`.
Outputs arrays_in(std::string_view content, const std::string& name);

}  // namespace planish
