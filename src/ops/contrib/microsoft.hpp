// What the expansions of ONNX Runtime's operators share.
#pragma once

#include "ops/registry.hpp"
#include "ops/support/term.hpp"

namespace planish {

/// An operator of ONNX Runtime's domain that is spelled in standard ones.
inline OpDef microsoft_composite(std::string_view name, Arity inputs, Ids (*expand)(Builder&, const Node&),
                                 std::string_view attributes = {}, Arity outputs = {}) {
  return {.domain = kMicrosoftDomain,
          .name = name,
          .inputs = inputs,
          .outputs = outputs,
          .attributes = attributes,
          .expand = expand};
}

/// For an operator that the standard has under the same name.
inline Ids expand_to_standard(Builder& builder, const Node& node) {
  return {builder.op(node.op, node.inputs, node.attrs)};
}

inline Attributes without(Attributes attrs, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) attrs.erase(name);
  return attrs;
}

/// Between [batch, channels, ...] and [batch, ..., channels].
Term to_channels_first(Term image);
Term to_channels_last(Term image);

}  // namespace planish
