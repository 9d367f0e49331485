// Reading, listing and writing a network.
#include "base/fail.hpp"
#include "base/save.hpp"
#include "compiler/network_impl.hpp"
#include "formats/onnx/opsets.hpp"
#include "formats/onnx/writer.hpp"
#include "graph/printer.hpp"
#include "planish/path.hpp"

namespace planish {
namespace {

std::vector<std::string> names_of(const Graph& graph, std::span<const ValueId> ids) {
  std::vector<std::string> names;
  for (const ValueId id : ids) names.push_back(id == kNoValue ? "" : graph.values[id].name);
  return names;
}

}  // namespace

Network::Network(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

const std::vector<TensorInfo>& Network::inputs() const {
  return impl_->inputs;
}

const std::vector<TensorInfo>& Network::overridable_inputs() const {
  return impl_->overridable_inputs;
}

const std::vector<TensorInfo>& Network::outputs() const {
  return impl_->outputs;
}

const std::map<std::string, std::string>& Network::metadata() const {
  return impl_->model.metadata;
}

std::vector<NodeInfo> Network::nodes() const {
  const Graph& graph = impl_->model.graph;
  std::vector<NodeInfo> infos;
  for (const Node& node : graph.nodes) {
    infos.push_back({.name = node.origin ? node.origin->name : "",
                     .op = qualified_name(node.domain, node.op),
                     .opset = node.opset,
                     .inputs = names_of(graph, node.own_inputs()),
                     .outputs = names_of(graph, node.outputs),
                     .text = to_string(graph, node)});
  }
  return infos;
}

std::vector<std::byte> Network::serialize() const {
  return checking_memory([&] {
    const onnx::WrittenModel written = onnx::write_model(onnx::unify_opsets(impl_->model), kDataBlob);
    if (written.data.size() > 0) {
      fail(ErrorCode::limit_exceeded,
           "the network is above ONNX's limit of 2 GiB for one file; save it to a path");
    }
    return written.model.to_vector();
  });
}

void Network::save(const std::string& path, bool overwrite) const {
  checking_memory([&] {
    const std::string name = Path(path).filename().string();
    const std::string data_name = name + ".data";
    const onnx::WrittenModel written = onnx::write_model(onnx::unify_opsets(impl_->model), data_name);
    if (written.data.size() == 0) return write_file(path, written.model, overwrite);
    write_files(Path(path).parent_path(),
                std::vector<NamedContent>{{data_name, written.data}, {name, written.model}}, {}, overwrite);
  });
}

std::string to_string(const Network& network) {
  return to_string(network.impl().model.graph);
}

}  // namespace planish
