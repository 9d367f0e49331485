// The report of a search within an error budget, in each of its forms. The Python package shows the same.
#pragma once

#include "planish/precision.hpp"

namespace planish::cli {

std::string precision_text(const PrecisionReport& report);
std::string precision_json(const PrecisionReport& report);
/// A page that stands alone.
std::string precision_page(const PrecisionReport& report);

}  // namespace planish::cli
