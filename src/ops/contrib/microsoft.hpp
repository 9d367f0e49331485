#pragma once

#include "ops/registry.hpp"

namespace planish {

/// An operator of ONNX Runtime's domain that is spelled in standard ones.
inline OpDef microsoft_composite(std::string_view name, Arity inputs, Ids (*expand)(Builder&, const Node&),
                                 std::string_view attributes = {}) {
  return {
      .domain = kMicrosoftDomain, .name = name, .inputs = inputs, .attributes = attributes, .expand = expand};
}

}  // namespace planish
