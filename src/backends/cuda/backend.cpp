#include "backends/cuda/backend.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cuda/lowering.hpp"
#include "backends/cuda/queue.hpp"
#include "backends/cuda/steps/recipe.hpp"
#include "backends/cuda/tuning.hpp"
#include "base/log.hpp"
#include "base/os/os.hpp"
#include "base/release.hpp"
#include "ops/builder.hpp"
#include "ops/support/input_facts.hpp"

namespace planish::cuda {
namespace {

constexpr const char* kModule = "libplanish_cuda.so";
// Nothing in a lowered graph depends on the kind of GPU.
constexpr const char* kTarget = "gpu";

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Backend& host, std::function<Gpu&()> open) : host_(host), open_(std::move(open)) {
    register_own_operators();
  }

  std::string_view name() const override { return "cuda"; }
  std::vector<std::string> targets() const override { return {kTarget}; }

  std::string native_target() const override {
    open_();
    return kTarget;
  }

  std::vector<Precision> precisions() const override {
    return {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16};
  }
  std::vector<std::string> switches() const override {
    std::vector<std::string> names = lowering_switches();
    names.emplace_back(kSelfCheck);
    return names;
  }

  void lower(Graph& graph, const LowerOptions& options) const override {
    lower_graph(graph, options);
    if (options.tune) tune(graph, options, open_());
    lower_for_host(graph);
  }

  Call bind(const BindRequest& request) const override { return host_.bind(request); }

  CacheUse cache_use(const Node& node, size_t input) const override {
    return planish::cache_use(node, input, ops::kAppend, ops::kAttention);
  }

  std::shared_ptr<Accelerator> open_accelerator() const override { return accelerator_on(open_()); }

  Device device_for(const Graph& graph, const Node& node) const override {
    return has_kernel(InputFacts(graph, node)) ? Device::cuda : Device::cpu;
  }

 private:
  /// Has the CPU backend pack the weights of nodes that stay on the CPU, such as recurrent layers. It is
  /// shown each node alone, since it would otherwise fuse in neighbours that belong to the GPU.
  void lower_for_host(Graph& graph) const {
    rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
      const auto is_weights = [&](ValueId id) {
        return builder.constant(id) != nullptr && builder.rank(id) >= 2;
      };
      if (node.has_subgraphs() || node.def->is_view || std::ranges::none_of(node.inputs, is_weights) ||
          device_for(graph, node) != Device::cpu)
        return {};
      Graph alone;
      Builder inner(alone);
      Ids inputs = node.inputs, arguments;
      for (ValueId& id : inputs) {
        if (id == kNoValue) continue;
        const Tensor* const constant = builder.constant(id);
        if (constant == nullptr) arguments.push_back(id);
        id = constant != nullptr ? inner.add_constant(*constant) : inner.add_input(builder.fact(id));
      }
      Ids results = inner.copy(node, inputs);
      for (size_t i = 0; i < results.size(); ++i) {
        if (builder.reader_count(node.output(i)) == 0) results[i] = kNoValue;
        if (results[i] != kNoValue) alone.outputs.push_back(results[i]);
      }
      host_.lower(alone, {.target = host_.native_target()});
      const Ids made = builder.inline_graph(alone, arguments);
      auto next = made.begin();
      for (ValueId& id : results) id = id != kNoValue ? *next++ : id;
      return results;
    });
    edit_subgraphs(graph, [&](Graph& subgraph) { lower_for_host(subgraph); });
  }

  const Backend& host_;
  std::function<Gpu&()> open_;
};

Gpu& load_module() {
  const Module* module = nullptr;
  try {
    module = static_cast<const Module*>(os::find_symbol(kModule, "planish_cuda_module"));
  } catch (const Error& error) {
    fail(ErrorCode::backend_unavailable, "the cuda backend needs its module, CUDA 13 and cuDNN 9: {}",
         error.what());
  }
  if (module == nullptr || std::strcmp(module->code_hash, kCodeHash) != 0) {
    fail(ErrorCode::backend_unavailable,
         "{} belongs to another build of Planish; build or install both together", kModule);
  }
  static constexpr Reporting kReporting{throw_error, write_log};
  return module->open(kReporting);
}

}  // namespace

Gpu& open_gpu() {
  static Gpu& gpu = load_module();
  return gpu;
}

std::unique_ptr<Backend> make_backend(const Backend& host, std::function<Gpu&()> open) {
  return std::make_unique<CudaBackend>(host, std::move(open));
}

}  // namespace planish::cuda
