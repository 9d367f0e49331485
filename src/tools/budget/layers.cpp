#include "tools/budget/layers.hpp"

#include <deque>

#include "base/dtype.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "compiler/source_nodes.hpp"
#include "ops/builder.hpp"
#include "ops/transformer/attend.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/fusion/attention.hpp"
#include "passes/quantisation/scheme.hpp"
#include "tools/calibration/channels.hpp"
#include "tools/calibration/sample_reading.hpp"

namespace planish::budget {
namespace {

/// Shows values to functions while a graph runs. Unlike an added output, a probe works inside a subgraph. Its
/// operator is in no registry, so no file can name it.
class Probes {
 public:
  using Observer = std::function<void(const Tensor&)>;

  Probes() = default;
  Probes(const Probes&) = delete;
  Probes& operator=(const Probes&) = delete;

  /// Returns what stands for the value.
  ValueId attach(Builder& builder, ValueId id, Observer observer) {
    Node probe;
    probe.domain = def_.domain, probe.op = def_.name, probe.def = &def_;
    probe.attrs = {{"observer", observers_.size()}};
    probe.outputs = {id};
    observers_.push_back(std::move(observer));
    return builder.copy(probe, {id}).front();
  }

  /// The context must not outlive the probes of its graph.
  static Context context_for(Compiled compiled, const BuildOptions& options, const ContextOptions& context) {
    const Backend& cpu = find_backend("cpu");
    compiled = lowered(std::move(compiled), options, cpu, cpu.native_target());
    return Engine(std::make_shared<Engine::Impl>(std::move(compiled), options, &cpu)).context(context);
  }

 private:
  static void observe(KernelContext& ctx) {
    const auto& self = *static_cast<const Probes*>(ctx.node().def->user);
    self.observers_.at(ctx.attrs().get_int("observer"))(ctx.input(0));
    ctx.set_output(0, Value(ctx.input(0)));
  }

  std::vector<Observer> observers_;
  OpDef def_{.domain = "planish",
             .name = "Probe",
             .infer = [](InferContext& ctx) { ctx.set_shape(0, ctx.shape(0)); },
             .run = observe,
             .widens = true,
             .is_random = true,
             .user = this};
};

void run_all(Context& context, const BuildOptions& options, std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    report(options.progress, "calibrate", 0);
    with_sample(sample, [&](const std::vector<Input>& inputs) { context.run(inputs); });
  }
}

bool has_float_weights(const Builder& builder, const Node& node) {
  if (!is_any_of(node, {"Conv", "ConvTranspose", "MatMul", "RNN", "GRU", "LSTM"})) return false;
  const Tensor* const weights = builder.constant(node.input(1));
  return weights != nullptr && is_float(weights->dtype()) && weights->dtype() != DType::float64 &&
         builder.constant(node.input(0)) == nullptr && (!node.is("MatMul") || weights->rank() == 2);
}

/// A rewrite may have made the layer on behalf of another node, such as a Gather of its rows.
SourceNode source_of(const Node& layer) {
  for (const SourceNode& source : source_nodes(layer)) {
    if (source.op == layer.op || source.op == "Gemm") return source;
  }
  return {layer.origin->index, layer.origin->name, layer.origin->op};
}

class LayerFinder {
 public:
  explicit LayerFinder(const BuildOptions& options) : kept_(options.keep_fp32) {}

  void attach_to(Graph& graph) {
    // For each tensor that layers read, its place in `inputs_` and its probe.
    std::map<ValueId, std::pair<size_t, ValueId>> probed;
    rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
      if (!node.origin || is_named_by(node, kept_)) return {};
      if (!has_float_weights(builder, node)) {
        if (node.is(kAttend) || match_attention(builder, node)) add_attention(source_of(node));
        return {};
      }
      const bool is_convolution = is_any_of(node, {"Conv", "ConvTranspose"});
      if (!probed.contains(node.inputs[0]))
        probed[node.inputs[0]] = {inputs_.size(), watch(builder, node.inputs[0], is_convolution ? 1 : -1)};
      const auto [input, probe] = probed.at(node.inputs[0]);
      const SourceNode source = source_of(node);
      layers_.push_back({source.name, source.op,
                         is_convolution ? Layer::Kind::convolution : Layer::Kind::matrix, false, input});
      Ids inputs = node.inputs;
      inputs[0] = probe;
      return builder.copy(node, inputs);
    });
    edit_subgraphs(graph, [&](Graph& subgraph) { attach_to(subgraph); });
  }

  std::vector<Layer> layers() const {
    std::vector<Layer> found;
    std::map<std::string, size_t> places;
    for (Layer layer : layers_) {
      const Watched& input = inputs_[layer.input];
      if (input.calls == 0 || layer.name.empty()) continue;
      layer.has_few_rows = 2 * input.calls_with_few_rows > input.calls;
      layer.statistics = input.channels.plan();
      const auto [place, is_new] = places.try_emplace(layer.name, found.size());
      // One node can be several layers, which need not read alike.
      if (!is_new && layer.kind != Layer::Kind::attention) found[place->second].statistics = {};
      if (is_new) found.push_back(std::move(layer));
    }
    return found;
  }

 private:
  struct Watched {
    ChannelStatistics channels;
    int64_t calls = 0, calls_with_few_rows = 0;
  };

  /// It needs no statistics.
  void add_attention(const SourceNode& source) {
    layers_.push_back({source.name, source.op, Layer::Kind::attention, false, inputs_.size()});
    inputs_.emplace_back().calls = 1;
  }

  ValueId watch(Builder& builder, ValueId id, int64_t axis) {
    return probes_.attach(builder, id, [&input = inputs_.emplace_back(), axis](const Tensor& tensor) {
      constexpr int64_t kFewRows = 8;
      input.channels.add(tensor, axis);
      ++input.calls;
      input.calls_with_few_rows += tensor.size() <= kFewRows * tensor.dim(axis) ? 1 : 0;
    });
  }

  const std::vector<std::string>& kept_;
  Probes probes_;
  std::deque<Watched> inputs_;
  std::vector<Layer> layers_;
};

}  // namespace

std::vector<Layer> observe_layers(const Network& network, const BuildOptions& options,
                                  const ContextOptions& context, std::span<const Sample> samples) {
  LayerFinder finder(options);
  Compiled compiled = optimised(normalised(network, options), options);
  const auto graph = std::make_shared<Graph>(*std::exchange(compiled.graph, nullptr));
  finder.attach_to(*graph);
  compiled.graph = graph;
  Context probed = Probes::context_for(std::move(compiled), options, context);
  run_all(probed, options, samples);
  return finder.layers();
}

std::array<Ranges, 2> observe_ranges(const Network& network, const BuildOptions& options,
                                     const ContextOptions& context, std::span<const Sample> samples) {
  struct Observed {
    qdq::Range range;
    bool is_finite = true;
    std::optional<qdq::Histogram> histogram;
  };
  Compiled compiled = normalised(network, options);
  const auto graph = std::make_shared<Graph>(*compiled.graph);
  qdq::prepare(*graph);
  Ids wanted;
  for (const qdq::Unit& unit : qdq::possible_units(*graph)) {
    wanted.insert(wanted.end(), unit.data.begin(), unit.data.end());
    wanted.push_back(unit.result);
  }

  // These are outputs too, or nothing would read them.
  Probes probes;
  std::map<std::string, Observed> observed;
  Builder builder(*graph);
  for (const ValueId id : wanted) {
    const auto [place, is_new] = observed.try_emplace(graph->values[id].name);
    if (!is_new) continue;
    const ValueId probe = probes.attach(builder, id, [&own = place->second](const Tensor& tensor) {
      own.is_finite = own.range.include(tensor.values<float>()) && own.is_finite;
      if (own.histogram) own.histogram->add(tensor.values<float>());
    });
    graph->outputs.push_back(probe);
    compiled.outputs.push_back(describe(text("probe {}", compiled.outputs.size()), graph->fact(probe)));
  }
  compiled.graph = graph;
  BuildOptions roomy = options;
  roomy.workspace = PTRDIFF_MAX;
  Context probed = Probes::context_for(std::move(compiled), roomy, context);
  run_all(probed, options, samples);
  for (auto& [name, own] : observed) {
    if (own.is_finite && own.range.low < own.range.high) own.histogram.emplace(own.range);
  }
  run_all(probed, options, samples);

  std::array<Ranges, 2> ranges;
  for (const auto& [name, own] : observed) {
    if (name.empty() || !own.histogram) continue;
    const qdq::Range narrow = own.histogram->least_squared_error();
    ranges[0][name] = {own.range.low, own.range.high};
    ranges[1][name] = {narrow.low, narrow.high};
  }
  return ranges;
}

}  // namespace planish::budget
