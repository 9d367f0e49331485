// Operators that a backend makes for itself, each with a struct of parameters in place of named attributes
// and numbered inputs:
//
//   struct ScaleParams {
//     InputRef data;
//     float factor = 1;
//     PLANISH_FIELDS(data, factor)
//   };
//   inline constexpr BackendOp<ScaleParams> kScale{"planish.cpu::Scale"};
//
// A rule calls `kScale.emit(builder, {x, 2})`, and the shape rule and the kernel call `kScale.params(node)`.
// The members are stored in the node's inputs and in one list of integers, so that a lowered graph is still
// an ordinary graph, which can be rewritten and saved.
#pragma once

#include <bit>
#include <optional>

#include "base/fields.hpp"
#include "ops/builder.hpp"

namespace planish {

inline constexpr std::string_view kParamsAttribute = "params";

namespace detail {

/// Calls the codec on each number and input inside `value`, and on the size of each container.
template <class Codec, class T>
void visit_params(Codec& codec, T& value) {
  if constexpr (std::is_scalar_v<T> || std::is_same_v<T, InputRef>) {
    codec(value);
  } else if constexpr (requires { T::fields(value); }) {
    std::apply([&](auto&... fields) { (visit_params(codec, fields), ...); }, T::fields(value));
  } else if constexpr (requires { value.has_value(); }) {
    bool is_set = value.has_value();
    codec(is_set);
    if (is_set) visit_params(codec, value ? *value : value.emplace());
  } else {
    if constexpr (requires { value.resize(0); }) {
      size_t size = value.size();
      codec(size);
      value.resize(size);
    }
    for (auto& element : value) visit_params(codec, element);
  }
}

struct ParamWriter {
  void operator()(auto number) { numbers.push_back(static_cast<int64_t>(number)); }
  void operator()(float number) { numbers.push_back(std::bit_cast<uint32_t>(number)); }
  void operator()(InputRef input) {
    numbers.push_back(input ? std::ssize(inputs) : -1);
    if (input) inputs.push_back(input.id);
  }

  Ints numbers;
  Ids inputs;
};

struct ParamReader {
  template <class T>
  void operator()(T& number) {
    number = static_cast<T>(next());
  }
  void operator()(float& number) { number = std::bit_cast<float>(static_cast<uint32_t>(next())); }
  void operator()(InputRef& input) {
    input.index = static_cast<uint32_t>(next());
    input.id = node.input(input.index);
  }
  int64_t next() { return numbers.at(position++); }

  const Node& node;
  const Ints& numbers = node.attrs.get_ints(kParamsAttribute);
  size_t position = 0;
};

}  // namespace detail

template <class Params>
Params params_of(const Node& node) {
  Params params{};
  detail::ParamReader reader{node};
  detail::visit_params(reader, params);
  return params;
}

/// Gives the node these parameters, and with them its inputs.
template <class Params>
void set_params(Node& node, Params params) {
  detail::ParamWriter writer;
  detail::visit_params(writer, params);
  node.inputs = std::move(writer.inputs);
  node.attrs.set({kParamsAttribute, std::move(writer.numbers)});
}

template <class Params>
struct BackendOp {
  // NOLINTNEXTLINE(google-explicit-constructor): for `Node::is`.
  constexpr operator std::string_view() const { return name; }

  Params params(const Node& node) const { return params_of<Params>(node); }
  /// Nothing if the node is null or is another operator.
  std::optional<Params> match(const Node* node) const {
    return node != nullptr && node->is(name) ? std::optional(params(*node)) : std::nullopt;
  }

  Ids emit(Builder& builder, Params given, size_t output_count = 1) const {
    Node node;
    set_params(node, std::move(given));
    return builder.op(name, std::move(node.inputs), std::move(node.attrs), output_count);
  }
  /// Emits a node again with other parameters. Profiles still know it by the name that it had.
  Ids emit_again(Builder& builder, Node node, Params changed) const {
    set_params(node, std::move(changed));
    return builder.copy(node, node.inputs);
  }

  std::string_view name;
};

}  // namespace planish
