#include "api/delegate.hpp"

#include <utility>

#include "api/network_impl.hpp"
#include "api/signature.hpp"
#include "base/log.hpp"
#include "base/snapshot.hpp"
#include "base/workers.hpp"
#include "formats/epcontext.hpp"
#include "formats/onnx/opsets.hpp"
#include "formats/onnx/writer.hpp"
#include "ops/registry.hpp"

namespace planish {
namespace {

constexpr int64_t kWidelyKnownOpset = 21;

/// A graph of one node, whose kernel is a session.
class SessionGraph {
 public:
  SessionGraph(const ort::SessionSettings& settings, std::vector<TensorInfo> outputs)
      : session_(ort::open_session(settings)), outputs_(std::move(outputs)) {
    Node& node = graph_.nodes.emplace_back();
    node.op = settings.provider;
    node.def = &def_;
    // It stands for no one node of the user's, so errors are to name none.
    node.origin = std::make_shared<const Origin>();
    for (const std::string& name : settings.inputs) node.inputs.push_back(graph_.add_value({}, name));
    for (const std::string& name : settings.outputs) node.outputs.push_back(graph_.add_value({}, name));
    graph_.inputs = node.inputs;
    graph_.outputs = node.outputs;
  }
  SessionGraph(const SessionGraph&) = delete;
  SessionGraph& operator=(const SessionGraph&) = delete;

  const Graph& graph() const { return graph_; }

 private:
  static void infer(InferContext& ctx) {
    for (size_t i = 0; i < ctx.output_count(); ++i) ctx.output(i) = {};
  }

  static void run(KernelContext& ctx) {
    const auto& self = *static_cast<const SessionGraph*>(ctx.node().def->user);
    std::vector<Value> results = self.session_->run(ctx.values(), ctx.environment());
    for (size_t i = 0; i < results.size(); ++i) {
      check_promise(self.outputs_[i], results[i]);
      ctx.set_output(i, std::move(results[i]));
    }
  }

  /// Callers size their buffers by what the engine says of its outputs.
  static void check_promise(const TensorInfo& info, const Value& result) {
    if (info.kind != TensorInfo::Kind::tensor || !result.is_tensor()) return;
    const Tensor& tensor = result.tensor();
    if ((info.dtype == DType::undefined || info.dtype == tensor.dtype()) && allows(info, tensor.shape()))
      return;
    fail(ErrorCode::run_failed, "ONNX Runtime gave {}{} for output \"{}\", which is {}", tensor.dtype(),
         tensor.shape(), info.name, info);
  }

  std::unique_ptr<ort::Session> session_;
  std::vector<TensorInfo> outputs_;
  OpDef def_{.name = "Session", .infer = infer, .run = run, .takes_containers = true, .user = this};
  Graph graph_;
};

/// As Planish infers it, so that it is the same on every backend; or, where Planish cannot, as declared.
Compiled interface_of(const Network& network, const BuildOptions& options) {
  Compiled interface{network.inputs(), network.outputs(), nullptr,
                     with_dims(network.overridable_inputs(), options.dims)};
  apply_sizes(options, interface.inputs, interface.outputs);
  try {
    interface.outputs = normalised(network, options).outputs;
  } catch (const Error& error) {
    log_message(Severity::debug, "the outputs are as the model declares them: {}", error.what());
  }
  return interface;
}

Bytes snapshot_of(const Rope& file) {
  return snapshot(file.size(), [&](PieceVisitor put) { file.scan(put); });
}

/// Written afresh, so that any format will do, sizes are fixed, and no path of the model's reaches ONNX
/// Runtime.
std::vector<Blob> onnx_files(const Network& network, const std::vector<TensorInfo>& inputs) {
  constexpr const char* kDataName = "model.onnx.data";
  Model model = network.impl().model;
  // As plain constants they can be folded and packed. A run that feeds one has another engine.
  model.overridable.clear();
  model = onnx::unify_opsets(std::move(model));
  // Engines that could be read are inside already. ONNX Runtime would seek the rest in the working folder.
  DataFiles none{std::span<const Blob>()};
  epcontext::embed_engines(model.graph, none);
  // What Planish made itself, such as a model from NNEF, has an opset that ONNX Runtime may not know yet.
  if (const auto opset = model.opsets.find("");
      opset != model.opsets.end() && opset->second == kLatestOpset) {
    onnx::lower_opset(model, kWidelyKnownOpset);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].shape) continue;
    const std::vector<Dimension>& sizes = *inputs[i].shape;
    std::optional<Dims>& shape = model.graph.fact(model.graph.inputs[i]).shape;
    if (!shape) shape.emplace(sizes.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis].is_fixed()) (*shape)[axis] = sizes[axis].size;
    }
  }
  const onnx::WrittenModel written = onnx::write_model(model, kDataName);
  std::vector<Blob> files{{"model.onnx", snapshot_of(written.model)}};
  if (written.data.size() > 0) files.push_back({kDataName, snapshot_of(written.data)});
  return files;
}

}  // namespace

Delegate::Delegate(ort::SessionSettings settings, std::vector<TensorInfo> outputs)
    : settings_(std::move(settings)), outputs_(std::move(outputs)) {}

std::shared_ptr<const Plan> Delegate::plan(size_t threads) const {
  ort::SessionSettings settings = settings_;
  if (threads > 0 && settings.provider == ort::kCpuProvider) settings.threads = threads;
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Plan> plan = plans_[settings.threads].lock();
  if (plan) return plan;
  const auto owner = std::make_shared<const SessionGraph>(settings, outputs_);
  for (const Blob& file : settings.files) evict(file.bytes.owner);
  plan = std::make_shared<const Plan>(std::shared_ptr<const Graph>(owner, &owner->graph()), nullptr);
  plans_[settings.threads] = plan;
  return plan;
}

EngineDraft delegated_engine(const Network& network, const BuildOptions& options,
                             const std::string& backend) {
  ort::SessionSettings settings{.provider = ort::installed_provider(ort::provider_of(backend).value_or("")),
                                .optimize = options.optimize,
                                .threads = available_cores()};
  Compiled compiled = interface_of(network, options);
  if (settings.provider == ort::kTensorRtProvider) {
    settings.provider_options = ort::tensorrt_options(options, compiled.inputs);
  }
  settings.files = onnx_files(network, compiled.inputs);
  for (const TensorInfo& input : compiled.inputs) {
    settings.inputs.push_back(input.name);
    settings.input_types.push_back(input.dtype);
  }
  for (const TensorInfo& output : compiled.outputs) settings.outputs.push_back(output.name);

  const auto delegate = std::make_shared<const Delegate>(std::move(settings), compiled.outputs);
  const std::shared_ptr<const Plan> plan = delegate->plan(0);
  compiled.graph = {plan, &plan->graph()};
  auto engine = std::make_shared<Engine::Impl>(std::move(compiled), options, nullptr);
  engine->delegate = delegate;
  engine->backend = backend;
  engine->target = delegate->settings().provider;
  return engine;
}

}  // namespace planish
