#include "ops/plugin.hpp"

#include <algorithm>

#include "base/dtype.hpp"

namespace planish {
namespace {

static_assert(PLANISH_PLUGIN_MAX_RANK == kMaxRank);

const PlanishPluginOperator& entry_of(const Node& node) {
  return *static_cast<const PlanishPluginOperator*>(node.def->user);
}

PlanishPluginTensor described(DType dtype, IntSpan shape = {}, const void* data = nullptr) {
  require(dtype != DType::string, "a plugin cannot take or give strings");
  require(shape.size() <= kMaxRank, "a plugin cannot take more than {} axes", kMaxRank);
  PlanishPluginTensor tensor{static_cast<int32_t>(dtype), shape.size(), {}, const_cast<void*>(data)};
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

PlanishPluginTensor described(const Tensor& tensor) {
  return described(tensor.dtype(), tensor.shape(), tensor.raw());
}

/// A node as the plugin's functions see it.
class PluginCall {
 public:
  explicit PluginCall(const Node& node)
      : inputs(node.inputs.size()), outputs(node.outputs.size()), user_(entry_of(node).user) {
    for (const Attribute& attribute : node.attrs) add(attribute);
  }

  void invoke(PlanishPluginFunction function) {
    const PlanishPluginCall call{attributes_.data(), attributes_.size(), inputs.data(), inputs.size(),
                                 outputs.data(),     outputs.size(),     user_};
    if (const char* const problem = function(&call)) throw_error(ErrorCode::invalid_node, problem);
  }

  std::vector<PlanishPluginTensor> inputs;
  std::vector<PlanishPluginTensor> outputs;

 private:
  /// The arrays that an attribute does not already have in the plugin's form.
  struct Lists {
    std::vector<const char*> strings;
    std::vector<size_t> lengths;
    std::vector<Tensor> aligned_tensors;
    std::vector<PlanishPluginTensor> tensors;
  };

  void add(const Attribute& attribute) {
    require(!attribute.graph && !attribute.type, "a plugin cannot take the graph or type in attribute {}",
            attribute.name);
    Lists& lists = lists_.emplace_back();
    for (const std::string& string : attribute.strings) {
      lists.strings.push_back(string.c_str());
      lists.lengths.push_back(string.size());
    }
    for (const Tensor& tensor : attribute.tensors) {
      lists.tensors.push_back(described(lists.aligned_tensors.emplace_back(aligned(tensor))));
    }
    const auto first = [](const auto& list) { return list.empty() ? nullptr : list.data(); };
    const size_t count = std::max(
        {attribute.ints.size(), attribute.floats.size(), lists.strings.size(), lists.tensors.size()});
    attributes_.push_back({attribute.name.c_str(), count, first(attribute.ints), first(attribute.floats),
                           first(lists.strings), first(lists.lengths), first(lists.tensors)});
  }

  std::deque<Lists> lists_;
  std::vector<PlanishPluginAttribute> attributes_;
  void* user_;
};

void infer_types(InferContext& ctx, PluginCall& call) {
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (ctx.has_output(i)) call.outputs[i] = described(ctx.output(i).dtype);
    ctx.set_dtype(i, DType::undefined);
  }
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) continue;
    if (ctx.dtype(i) == DType::undefined) throw Undetermined();
    call.inputs[i] = described(ctx.dtype(i));
  }
  if (const PlanishPluginFunction rule = entry_of(ctx.node()).infer_types) call.invoke(rule);
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (!ctx.has_output(i)) continue;
    ctx.set_dtype(i, dtype_from_code(call.outputs[i].dtype));
    call.outputs[i] = described(ctx.output(i).dtype);
  }
}

void infer_shapes(InferContext& ctx, PluginCall& call) {
  const PlanishPluginOperator& entry = entry_of(ctx.node());
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (!ctx.has_input(i)) continue;
    const bool reads_elements = i < 64 && ((entry.shape_inputs >> i) & 1) != 0;
    call.inputs[i] =
        reads_elements ? described(ctx.constant(i)) : described(ctx.dtype(i), to_shape(ctx.shape(i)));
  }
  call.invoke(entry.infer_shapes);
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (!ctx.has_output(i)) continue;
    const PlanishPluginTensor& output = call.outputs[i];
    require(output.rank <= kMaxRank, "the plugin gave output {} more than {} axes", i, kMaxRank);
    const IntSpan shape(output.shape, output.rank);
    element_count(shape);
    ctx.set_shape(i, to_dims(shape));
  }
}

void infer_plugin(InferContext& ctx) {
  PluginCall call(ctx.node());
  infer_types(ctx, call);
  if (entry_of(ctx.node()).infer_shapes != nullptr) return infer_shapes(ctx, call);
  for (size_t i = 0; i < ctx.output_count(); ++i) ctx.set_shape(i, ctx.shape(0));
}

void run_plugin(KernelContext& ctx) {
  PluginCall call(ctx.node());
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (ctx.has_input(i)) call.inputs[i] = described(ctx.input(i));
  }
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    if (ctx.has_output(i)) call.outputs[i] = described(ctx.output(i));
  }
  call.invoke(entry_of(ctx.node()).run);
}

}  // namespace

OpDef plugin_operator(const PlanishPluginOperator& entry) {
  const std::string_view domain = entry.domain;
  return {.domain = domain == "ai.onnx" ? "" : domain,
          .name = entry.name,
          .since = entry.since,
          .inputs = {entry.min_inputs, entry.max_inputs},
          .outputs = {entry.min_outputs, entry.max_outputs},
          .attributes = kAnyAttributes,
          .infer = infer_plugin,
          .run = run_plugin,
          // Nothing says that it is pure, and a folded result would outlive a fix to the plugin.
          .is_random = true,
          .user = &entry};
}

bool is_plugin(const OpDef& def) {
  return def.run == run_plugin;
}

}  // namespace planish
