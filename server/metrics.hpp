#pragma once

#include "catalogue.hpp"

namespace planish::server {

/// In Prometheus's text format, under Triton's names.
std::string metrics_text(const Models& models);

}  // namespace planish::server
