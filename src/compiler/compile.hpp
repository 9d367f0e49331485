// The stages of a build. `build` runs them in this order; `verify` runs them again with parts switched off.
#pragma once

#include "backends/registry.hpp"
#include "formats/engine/compiled.hpp"

namespace planish {

/// The target of an engine built without `optimize`, which runs anywhere on reference kernels.
inline constexpr std::string_view kReferenceTarget = "reference";

/// Applies `dims` and `shapes` to a model's inputs and outputs. Throws `invalid_option`.
void apply_sizes(const BuildOptions& options, std::vector<TensorInfo>& inputs,
                 std::vector<TensorInfo>& outputs);

/// Throws `invalid_option` unless each entry of `keep_fp32` matches a node, and each of `layers` names one.
void check_node_names(const Network& network, const BuildOptions& options);

/// A copy of the network's graph at the sizes that the options give, normalised. Each axis of an input that
/// is still dynamic has a symbol of its own.
Compiled normalised(const Network& network, const BuildOptions& options);

/// Changes when a plugin's rules give other types or sizes, which a compiled graph has folded in. It is a
/// hash of the normalised graph, or empty if the model uses no plugin.
std::string plugin_digest(const Network& network, const BuildOptions& options);

/// What the reference kernels run: the same, but computing in float32 in place of float16 and bfloat16.
Compiled for_reference(Compiled compiled);

/// After the passes that `options.disable` does not name, and those that `options.layers` calls for.
Compiled optimised(Compiled compiled, const BuildOptions& options);

/// In the backend's operators, for one of its targets.
Compiled lowered(Compiled compiled, const BuildOptions& options, const Backend& backend,
                 const std::string& target);

}  // namespace planish
