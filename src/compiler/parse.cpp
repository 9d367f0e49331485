// Reading a model of any format into a network.
#include <utility>

#include "base/log.hpp"
#include "base/path.hpp"
#include "base/snapshot.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/epcontext.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/reading/reader.hpp"
#include "formats/onnx/reader.hpp"
#include "formats/onnx/writer.hpp"
#include "formats/overridable.hpp"

namespace planish {
namespace {

// No data file can have the model's name among the blobs: their locations are normalised.
constexpr const char* kModelBlob = "./model.onnx";

Network read_network(std::string_view name, const Bytes& file, DataFiles data_files) {
  onnx::TensorReader tensors(file, &data_files);
  Model model = onnx::read_model(name, file.view, tensors);
  try {
    epcontext::embed_engines(model.graph, data_files);
  } catch (const Error& error) {
    // Most builds refuse another provider's node anyway, and that is the more useful thing to hear.
    log_message(Severity::warning, "an EPContext node's engine cannot be read: {}", error.what());
  }
  std::vector<Blob> blobs = data_files.blobs();
  blobs.insert(blobs.begin(), {kModelBlob, file});
  evict(file.owner);
  return make_network(std::move(model), std::move(blobs));
}

Network read_nnef(std::string_view name, const Bytes& file) {
  const Members members = nnef::unpack(name, file.view);
  evict(file.owner);
  return make_network(nnef::read_model(members), {{kNnefBlob, file}});
}

void drop_removed_defaults(Model& model) {
  const Ids defaults = overridable_values(model);
  const std::vector<ValueInfo> declared = std::exchange(model.overridable, {});
  for (size_t i = 0; i < declared.size(); ++i) {
    if (defaults[i] != kNoValue) model.overridable.push_back(declared[i]);
  }
}

}  // namespace

Network make_network(Model model, std::vector<Blob> blobs) {
  drop_removed_defaults(model);
  std::vector<TensorInfo> inputs = describe(model.graph, model.graph.inputs);
  std::vector<TensorInfo> outputs = describe(model.graph, model.graph.outputs);
  std::vector<TensorInfo> overridable = describe_overridable(model);
  return Network(std::make_shared<const Network::Impl>(Network::Impl{
      std::move(model), std::move(blobs), std::move(inputs), std::move(outputs), std::move(overridable)}));
}

Network parse(const Source& source) {
  return checking_memory([&] {
    const OpenSource open(source);
    if (open.format() == Format::engine) return parse_engine(open);
    if (open.format() == Format::nnef) return read_nnef(open.name(), open.snapshot());
    onnx::check_file_size(open.name(), open.size());
    const Bytes file = open.snapshot();
    if (const auto wrapper = epcontext::open_wrapper(open, file.view)) return parse_engine(wrapper->engine);
    return read_network(open.name(), file, DataFiles(open));
  });
}

Network network_from_blobs(std::vector<Blob> blobs) {  // NOLINT(performance-unnecessary-value-param)
  if (blobs.empty()) fail(ErrorCode::damaged_engine, "the engine holds no model");
  constexpr std::string_view kName = "the model in the engine";
  const Bytes file = snapshot(blobs.front().bytes);
  if (blobs.front().name == kNnefBlob) return read_nnef(kName, file);
  return read_network(kName, file, DataFiles(std::span(blobs).subspan(1)));
}

std::vector<Blob> source_blobs(const Network& network) {
  if (!network.impl().blobs.empty()) return network.impl().blobs;
  const onnx::WrittenModel written = onnx::write_model(network.impl().model, kDataBlob);
  std::vector<Blob> blobs{{kModelBlob, written.model.join()}};
  if (written.data.size() > 0) blobs.push_back({kDataBlob, written.data.join()});
  return blobs;
}

}  // namespace planish
