#include "formats/onnx/tensor_search.hpp"

#include <utility>

#include "formats/onnx/schema.hpp"
#include "formats/onnx/wire.hpp"

namespace planish::onnx {
namespace {

enum class Proto : uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor };

struct Nesting {
  Proto outer;
  uint32_t field;
  Proto inner;
};

/// Every field on the way from a model to a tensor.
constexpr Nesting kWaysToTensors[] = {
    {Proto::model, model_field::graph, Proto::graph},
    {Proto::model, model_field::functions, Proto::function},
    {Proto::function, function_field::node, Proto::node},
    {Proto::function, function_field::attribute_proto, Proto::attribute},
    {Proto::graph, graph_field::node, Proto::node},
    {Proto::graph, graph_field::initializer, Proto::tensor},
    {Proto::graph, graph_field::sparse_initializer, Proto::sparse_tensor},
    {Proto::node, node_field::attribute, Proto::attribute},
    {Proto::attribute, attribute_field::t, Proto::tensor},
    {Proto::attribute, attribute_field::tensors, Proto::tensor},
    {Proto::attribute, attribute_field::g, Proto::graph},
    {Proto::attribute, attribute_field::graphs, Proto::graph},
    {Proto::attribute, attribute_field::sparse_tensor, Proto::sparse_tensor},
    {Proto::attribute, attribute_field::sparse_tensors, Proto::sparse_tensor},
    {Proto::sparse_tensor, sparse_field::values, Proto::tensor},
    {Proto::sparse_tensor, sparse_field::indices, Proto::tensor},
};

}  // namespace

void for_each_tensor(std::string_view model, FunctionRef<void(std::string_view)> visit) {
  // Not recursive, since nothing has limited the depth of nesting yet.
  for (std::vector<std::pair<Proto, std::string_view>> pending{{Proto::model, model}}; !pending.empty();) {
    const auto [kind, message] = pending.back();
    pending.pop_back();
    if (kind == Proto::tensor) {
      visit(message);
      continue;
    }
    for (Fields fields(message); fields.next();) {
      for (const Nesting& way : kWaysToTensors) {
        if (way.outer == kind && way.field == fields.number())
          pending.emplace_back(way.inner, fields.bytes());
      }
    }
  }
}

}  // namespace planish::onnx
