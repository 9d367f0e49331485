#include "backends/cpu/backend.hpp"

#include <unordered_map>

#include "backends/cpu/lowering.hpp"
#include "backends/cpu/simd/targets.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    for (const auto family :
         {attention_steps, block_product_steps, byte_steps, convolution_steps, depthwise_steps,
          grouped_product_steps, integer_matmul_steps, integer_product_steps, map_steps, movement_steps,
          pooling_steps, product_steps, recurrent_steps, row_steps, tree_steps}) {
      for (const StepKind& kind : family()) add(kind);
    }
  }

  std::string_view name() const override { return "cpu"; }
  std::vector<std::string> targets() const override { return {"avx512", "avx2", "neon", "portable"}; }
  std::string native_target() const override { return std::string(to_string(active_isa())); }
  std::vector<Precision> precisions() const override {
    return {Precision::fp32, Precision::bf16, Precision::fp16};
  }
  std::vector<std::string> switches() const override { return lowering_switches(); }
  void lower(Graph& graph, const LowerOptions& options) const override { lower_graph(graph, options); }

  Call bind(const BindRequest& request) const override {
    const auto found = binds_.find(request.node.def);
    return found == binds_.end() ? Call() : found->second(request);
  }

  bool extends(const Node& node, ValueId past, ValueId present) const override {
    return node.is(ops::kAttention) && ((node.input(kPastKeys) == past && node.output(1) == present) ||
                                        (node.input(kPastValues) == past && node.output(2) == present));
  }

 private:
  void add(const StepKind& kind) {
    const size_t colons = kind.qualified_op.find("::");
    const std::string_view domain =
        colons == std::string_view::npos ? "" : kind.qualified_op.substr(0, colons);
    const std::string_view op = kind.qualified_op.substr(domain.empty() ? 0 : colons + 2);
    if (domain == kDomain) {
      register_operators({{.domain = domain,
                           .name = op,
                           .inputs = {1, kAnyCount},
                           .outputs = {1, kind.most_outputs},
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
