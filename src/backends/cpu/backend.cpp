#include "backends/cpu/backend.hpp"

#include <unordered_map>

#include "backends/cpu/elementwise/map.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/selection/selection.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    for (const auto family : {attention_steps,
                              axis_steps,
                              copy_steps,
                              depthwise_steps,
                              distance_steps,
                              gemm_steps,
                              generator_steps,
                              grouped_gemm_steps,
                              indexing_steps,
                              int8_bottleneck_steps,
                              int8_elementwise_steps,
                              int8_matmul_steps,
                              linear_attention_steps,
                              loss_steps,
                              lp_pool_steps,
                              matmul_steps,
                              norm_steps,
                              pad_steps,
                              padding_steps,
                              pattern_steps,
                              planar_steps,
                              point_steps,
                              pooling_steps,
                              recurrent_steps,
                              region_steps,
                              resize_steps,
                              top_k_steps,
                              transform_steps,
                              tree_steps}) {
      for (const StepKind& kind : family()) add(kind);
    }
    add({ops::kMap, bind_map, infer_map});
  }

  std::string_view name() const override { return "cpu"; }
  std::vector<std::string> targets() const override {
    std::vector<std::string> names;
    for (const machine::Target& target : machine::kTargets) names.emplace_back(target.name);
    return names;
  }
  std::string native_target() const override { return std::string(to_string(active_isa())); }
  std::vector<Precision> precisions() const override {
    return {Precision::fp32, Precision::int16, Precision::bf16, Precision::fp16};
  }
  std::vector<std::string> switches() const override { return lowering_switches(); }
  void lower(Graph& graph, const LowerOptions& options) const override { lower_graph(graph, options); }

  Call bind(const BindRequest& request) const override {
    const auto found = binds_.find(request.node.def);
    if (found != binds_.end()) return found->second(request);
    return request.node.def->has(trait::elementwise) ? bind_map(request) : Call();
  }

  DynamicCall dynamic_call(const DynamicFrame& frame) const override { return selection_call(frame); }

  CacheUse cache_use(const Node& node, size_t input) const override {
    return planish::cache_use(node, input, ops::kAppend, ops::kAttention);
  }

 private:
  void add(const StepKind& kind) {
    const size_t colons = kind.qualified_op.find("::");
    const std::string_view domain =
        colons == std::string_view::npos ? "" : kind.qualified_op.substr(0, colons);
    const std::string_view op = kind.qualified_op.substr(domain.empty() ? 0 : colons + 2);
    if (kind.infer != nullptr) {
      register_operators({{.domain = domain,
                           .name = op,
                           .inputs = {1, kAnyCount},
                           .outputs = {1, kind.max_outputs},
                           .infer = kind.infer}});
    }
    binds_[find_newest_operator(domain, op)] = kind.bind;
  }

  std::unordered_map<const OpDef*, Bind> binds_;
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace planish::cpu
