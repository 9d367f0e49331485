#include "compiler/resident_weights.hpp"

#include <set>

#include "base/snapshot.hpp"
#include "compiler/network_impl.hpp"
#include "ops/builder.hpp"

namespace planish {

void ResidentWeights::copy_in(Compiled& compiled) {
  const auto graph = std::make_shared<Graph>(*compiled.graph);
  copy_in(*graph);
  compiled.graph = graph;
}

void ResidentWeights::copy_in(Graph& graph) {
  for (ValueInfo& value : graph.values) copy_in(value.fact.constant);
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attrs) {
      for (Tensor& tensor : attribute.tensors) copy_in(tensor);
    }
  }
  edit_subgraphs(graph, [&](Graph& subgraph) { copy_in(subgraph); });
}

void ResidentWeights::copy_in(Tensor& tensor) {
  if (!is_snapshot(tensor.owner())) return;
  Tensor& copy = copies_[{tensor.raw(), tensor.byte_size()}];
  if (!copy) copy = tensor.clone();
  if (is_large_constant(tensor)) evict(tensor.owner());
  tensor = Tensor(tensor.dtype(), tensor.shape(), copy.raw(), copy.owner());
}

void evict_weights(const Network& network) {
  std::set<std::shared_ptr<const void>, std::owner_less<>> owners;
  for (const Blob& blob : network.impl().blobs) owners.insert(blob.bytes.owner);
  // An edited network has no files of its own, but its weights still lie in those that it was made from.
  for (const ValueInfo& value : network.impl().model.graph.values) owners.insert(value.fact.constant.owner());
  for (const auto& owner : owners) evict(owner);
}

}  // namespace planish
