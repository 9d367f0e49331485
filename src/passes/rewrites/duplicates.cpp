// Common subexpressions: a node that repeats an earlier one gives way to it.
#include <unordered_map>

#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

// Exporters repeat axes and scalars, so those are compared by content. Weights are compared by identity.
constexpr size_t kMaxComparedBytes = 512;

/// All that decides a node's results, as bytes. Every part carries its length, so no two nodes that differ
/// share a signature.
class Signature {
 public:
  Signature(const Builder& builder, const Node& node) : is_comparable_(!node.def->is_random) {
    add_number(reinterpret_cast<uintptr_t>(node.def));
    add_number(static_cast<uint64_t>(node.opset));
    add_number(node.outputs.size());
    for (const ValueId id : node.outputs) bytes_ += id == kNoValue ? '-' : '+';
    add_number(node.inputs.size());
    for (const ValueId id : node.inputs) {
      const Tensor* tensor = builder.constant(id);
      const bool by_content = tensor != nullptr && is_small(*tensor);
      add_number(by_content ? UINT64_MAX : id);
      if (by_content) add_tensor(*tensor);
    }
    for (const Attribute& attribute : node.attrs) add_attribute(attribute);
  }

  /// Empty for a node that is never merged.
  std::string take() && { return is_comparable_ ? std::move(bytes_) : std::string(); }

 private:
  static bool is_small(const Tensor& tensor) {
    return tensor.dtype() != DType::string && tensor.byte_size() <= kMaxComparedBytes;
  }

  void add_number(uint64_t number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }

  void add_bytes(const void* data, size_t size) {
    is_comparable_ = is_comparable_ && size <= kMaxComparedBytes;
    add_number(size);
    if (is_comparable_ && size > 0) bytes_.append(static_cast<const char*>(data), size);
  }

  void add_tensor(const Tensor& tensor) {
    is_comparable_ = is_comparable_ && is_small(tensor);
    add_number(static_cast<uint64_t>(tensor.dtype()));
    add_bytes(tensor.shape().data(), tensor.rank() * sizeof(int64_t));
    add_bytes(tensor.raw(), tensor.byte_size());
  }

  void add_attribute(const Attribute& attribute) {
    is_comparable_ = is_comparable_ && !attribute.graph && !attribute.type;
    add_bytes(attribute.name.data(), attribute.name.size());
    add_bytes(attribute.ints.data(), attribute.ints.size() * sizeof(int64_t));
    add_bytes(attribute.floats.data(), attribute.floats.size() * sizeof(float));
    if (!is_comparable_) return;
    add_number(attribute.strings.size());
    for (const std::string& string : attribute.strings) add_bytes(string.data(), string.size());
    add_number(attribute.tensors.size());
    for (const Tensor& tensor : attribute.tensors) add_tensor(tensor);
  }

  std::string bytes_;
  bool is_comparable_;
};

class DuplicateMerger {
 public:
  Ids operator()(Builder& builder, const Node& node) {
    // Only the graph being built says which nodes were kept, and which were put in the place of others.
    for (const auto& nodes = builder.graph().nodes; indexed_ < nodes.size(); ++indexed_) {
      std::string signature = Signature(builder, nodes[indexed_]).take();
      if (!signature.empty()) earlier_.try_emplace(std::move(signature), &nodes[indexed_]);
    }
    const auto twin = earlier_.find(Signature(builder, node).take());
    return twin == earlier_.end() ? Ids() : twin->second->outputs;
  }

 private:
  std::unordered_map<std::string, const Node*> earlier_;
  size_t indexed_ = 0;
};

}  // namespace

SweepRule duplicate_merger() {
  return DuplicateMerger();
}

}  // namespace planish
