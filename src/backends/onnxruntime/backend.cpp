#include "backends/onnxruntime/backend.hpp"

#include <mutex>
#include <utility>

#include "base/fork.hpp"
#include "base/log.hpp"
#include "base/snapshot.hpp"
#include "base/workers.hpp"
#include "formats/epcontext.hpp"
#include "formats/onnx/opsets.hpp"
#include "formats/onnx/writer.hpp"
#include "ops/registry.hpp"
#include "runtime/plan.hpp"
#include "runtime/signature.hpp"

namespace planish::ort {
namespace {

constexpr int64_t kWidelyKnownOpset = 21;

/// A graph of one node, whose kernel is a session.
class SessionGraph {
 public:
  SessionGraph(const SessionSettings& settings, std::vector<TensorInfo> outputs)
      : session_(open_session(settings)), outputs_(std::move(outputs)) {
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

  std::unique_ptr<Session> session_;
  std::vector<TensorInfo> outputs_;
  OpDef def_{.name = "Session", .infer = infer, .run = run, .takes_containers = true, .user = this};
  Graph graph_;
};

Bytes snapshot_of(const Rope& file) {
  return snapshot(file.size(), [&](PieceVisitor put) { file.scan(put); });
}

/// Written afresh, so that any format will do, sizes are fixed, and no path of the model's reaches ONNX
/// Runtime.
std::vector<Blob> onnx_files(Model model, const std::vector<TensorInfo>& inputs) {
  constexpr const char* kDataName = "model.onnx.data";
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

class Sessions final : public ExternalModel {
 public:
  Sessions(SessionSettings settings, std::vector<TensorInfo> outputs)
      : settings_(std::move(settings)), outputs_(std::move(outputs)) {}

  const SessionSettings& settings() const { return settings_; }
  std::string target() const override { return settings_.provider; }

  /// A session's threads are fixed, so on the CPU each number of them has its own.
  std::shared_ptr<const Plan> plan(size_t threads) const override {
    SessionSettings settings = settings_;
    if (threads > 0 && settings.provider == kCpuProvider) settings.threads = threads;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Plan> plan = plans_[settings.threads].lock();
    if (plan) return plan;
    const auto owner = std::make_shared<const SessionGraph>(settings, outputs_);
    for (const Blob& file : settings.files) evict(file.bytes.owner);
    plan = std::make_shared<const Plan>(std::shared_ptr<const Graph>(owner, &owner->graph()), nullptr);
    plans_[settings.threads] = plan;
    return plan;
  }

 private:
  SessionSettings settings_;
  std::vector<TensorInfo> outputs_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, std::weak_ptr<const Plan>> plans_;
};

class OrtBackend final : public Backend {
 public:
  OrtBackend(std::string_view name, std::string provider) : name_(name), provider_(std::move(provider)) {}

  std::string_view name() const override { return name_; }
  std::vector<std::string> targets() const override { return {}; }
  std::string native_target() const override { return installed_provider(provider_); }
  std::vector<std::string> switches() const override { return {}; }
  std::vector<Precision> precisions() const override {
    if (provider_ != "tensorrt") return {Precision::fp32};
    return {Precision::fp32, Precision::fp16, Precision::bf16};
  }

  void lower(Graph& /*graph*/, const LowerOptions& /*options*/) const override {
    fail(ErrorCode::invalid_option, "\"{}\" hands the model to ONNX Runtime, so Planish has no steps for it",
         name_);
  }
  Call bind(const BindRequest& /*request*/) const override { return {}; }

  bool is_external() const override { return true; }
  std::shared_ptr<const ExternalModel> take_model(const Model& model, const std::vector<TensorInfo>& inputs,
                                                  const std::vector<TensorInfo>& outputs,
                                                  const BuildOptions& options) const override {
    SessionSettings settings{
        .provider = native_target(), .optimize = options.optimize, .threads = available_cores()};
    if (settings.provider == kTensorRtProvider) settings.provider_options = tensorrt_options(options, inputs);
    settings.files = onnx_files(model, inputs);
    for (const TensorInfo& input : inputs) {
      settings.inputs.push_back(input.name);
      settings.input_types.push_back(input.dtype);
    }
    for (const TensorInfo& output : outputs) settings.outputs.push_back(output.name);
    return std::make_shared<const Sessions>(std::move(settings), outputs);
  }

 private:
  std::string name_;
  std::string provider_;
};

}  // namespace

const Backend* backend_named(std::string_view name) {
  const std::optional<std::string> provider = provider_of(name);
  if (!provider) return nullptr;
  static std::map<std::string, OrtBackend> backends;
  const std::lock_guard lock(tables_mutex());
  return &backends.try_emplace(std::string(name), name, *provider).first->second;
}

const SessionSettings& settings_of(const ExternalModel& model) {
  return dynamic_cast<const Sessions&>(model).settings();
}

}  // namespace planish::ort
