#include "passes/passes.hpp"

#include <algorithm>

#include "passes/analysis/decisions.hpp"
#include "passes/rewrites/folding.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

// A rule does not see what it emits until the next sweep. Real models settle in three or four.
constexpr int kMaxSweeps = 8;

struct Pass {
  std::string_view name;
  SweepRule rule;
  /// It changes last bits in arithmetic that a model may count on to be exact.
  bool rounds = false;
  /// Other passes see only nodes that have a first output.
  bool takes_subgraphs = false;
};

using Passes = std::vector<Pass>;

/// These look at quantised constants before they are folded into floats.
Passes early_passes(const SweepRule& fold_constants) {
  const auto quantise_weights = [fold_constants](Builder& builder, const Node& node) {
    return node.is("QuantizeLinear") ? fold_constants(builder, node) : Ids();
  };
  return {{"quantise-weights", quantise_weights},
          {"integer-products", multiply_as_integers},
          {"block-weights", keep_block_weights}};
}

/// These share each sweep, and the first to accept a node has it.
Passes simplifying_passes(const SweepRule& fold_constants) {
  return {
      {"fold-constants", fold_constants},
      {"no-ops", remove_no_op},
      {"duplicates", duplicate_merger()},
      {"transposes", merge_transposes},
      {"flattened-matmul", unflatten_matmul},
      {"group-norm", recognise_group_norm},
      {"views", merge_views},
      {"slices", merge_slices},
      {"reshape-targets", fix_reshape_target},
      {"cancel-transposes", cancel_transposes},
      {"unit-transposes", transpose_as_view},
      {"gelu", recognise_gelu},
      {"gated-activations", recognise_gated},
      {"leaky-relu", recognise_leaky_relu},
      {"norms", recognise_norm},
      {"softmax", recognise_softmax},
      {"global-pool", recognise_global_pool, true},
      {"strength", reduce_strength, true},
      {"batch-norm", split_batch_norm},
      {"fold-affine", fold_affine, true},
      {"linear-layers", merge_linear_layers, true},
      {"fold-padding", fold_padding},
      {"whole-scatter", drop_whole_scatter},
      {"attention-masks", merge_attention_masks},
      {"expanded-masks", unexpand_attention_mask},
      {"rotary", recognise_rotary},
      {"attention-scale", gather_attention_scale},
      {"one-hot", gather_one_hot_rows},
      {"loop-constants", capture_unchanged_values, false, true},
      {"loop-invariants", hoist_invariants, false, true},
  };
}

/// These wait until the others have removed every use of a size that they can.
Passes size_passes() {
  return {{"sizes", size_redirector()}};
}

/// These come after that, because a node that reads only a size still counts as reading every row.
Passes row_passes(const Graph& graph) {
  return {{"unread-rows", unread_row_remover(graph)}};
}

class Optimiser {
 public:
  Optimiser(const Graph& graph, const std::vector<std::string>& disabled)
      : disabled_(disabled), folder_(constant_folder(graph)) {}

  void run(Graph& graph, bool is_subgraph) const {
    sweep(graph, is_subgraph, early_passes(folder_));
    simplify(graph, is_subgraph);
    if (sweep(graph, is_subgraph, size_passes())) simplify(graph, is_subgraph);
    for (int i = 0; i < kMaxSweeps && sweep(graph, is_subgraph, row_passes(graph)); ++i)
      simplify(graph, is_subgraph);
    edit_subgraphs(graph, [&](Graph& subgraph) { run(subgraph, true); });
  }

 private:
  void simplify(Graph& graph, bool is_subgraph) const {
    for (int i = 0; i < kMaxSweeps; ++i) {
      if (!sweep(graph, is_subgraph, simplifying_passes(folder_))) return;
    }
  }

  bool sweep(Graph& graph, bool is_subgraph, Passes passes) const {
    std::erase_if(passes, [&](const Pass& pass) { return std::ranges::count(disabled_, pass.name) > 0; });
    const std::vector<bool> must_be_exact = feeds_decision(graph, is_subgraph);
    return rewrite(graph, [&](Builder& builder, const Node& node) -> Ids {
      if (node.output() == kNoValue && !node.has_subgraphs()) return {};
      for (const Pass& pass : passes) {
        if (node.output() == kNoValue ? !pass.takes_subgraphs : pass.rounds && must_be_exact[node.output()])
          continue;
        try {
          if (Ids results = pass.rule(builder, node); !results.empty()) return results;
        } catch (const Undetermined&) {
          continue;  // The next may need to know less.
        }
      }
      return {};
    });
  }

  const std::vector<std::string>& disabled_;
  SweepRule folder_;
};

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Passes& passes :
       {early_passes(nullptr), simplifying_passes(nullptr), size_passes(), row_passes({})}) {
    for (const Pass& pass : passes) names.emplace_back(pass.name);
  }
  return names;
}

void optimise(Graph& graph, const std::vector<std::string>& disabled) {
  Optimiser(graph, disabled).run(graph, false);
}

}  // namespace planish
