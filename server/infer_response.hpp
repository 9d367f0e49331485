#pragma once

#include "infer_request.hpp"

namespace planish::server {

/// With the outputs that `expectations` lists.
HttpResponse infer_response(const std::string& model, int64_t version, const Expectations& expectations,
                            const Outputs& outputs);

}  // namespace planish::server
