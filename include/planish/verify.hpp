// Proving an engine's answers against the reference kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planish/engine.hpp"

namespace planish {

struct VerifyOptions {
  /// The largest error allowed in a float, as a fraction of the size of the values around it: those of its
  /// channel, row or column, or its neighbours. By default 1e-4, or four units in the last place of a
  /// narrower type; more where the engine's arithmetic is less exact, as `Verification::tolerance` tells. All
  /// else must be equal, infinities and NaN included.
  std::optional<double> tolerance{};
  size_t threads = 0;
  /// For random operators, which draw the same numbers on both sides.
  uint64_t seed = 0;
};

struct OutputComparison {
  std::string name{};
  /// The largest, as the fraction that the tolerance is; infinite where no tolerance would do.
  double error = 0;
  /// Where and how it differs; empty if it matches.
  std::string mismatch{};
  /// How many finite elements were compared. A match with none proves nothing, and is logged as a warning.
  int64_t compared = 0;
};

/// What makes an engine go wrong.
struct Fault {
  enum class Kind : uint8_t {
    pass,      ///< Rewrites of the graph.
    lowering,  ///< The backend's switches or the kernels that they bring in; or a part with no switch.
    kernel,    ///< Fast kernels.
    runtime,   ///< It goes wrong with nothing optimised, as a plugin that is not repeatable does.
    engine,    ///< A fresh build of its model is right: its compiled code is at fault, or its runs vary.
  };

  Kind kind = Kind::engine;
  /// Together they go wrong, and without the last they do not. Passes and switches are names for `disable`.
  std::vector<std::string> culprits{};
  /// The first node whose result is wrong, and how. A fused chain goes wrong at its last node, and a subgraph
  /// at the node that holds it.
  std::optional<Diagnostic> node{};
  /// The fast kernels that do that node's work.
  std::vector<std::string> kernels{};
};

/// The enumerator's name: "pass".
std::string_view to_string(Fault::Kind kind);

struct Verification {
  std::vector<OutputComparison> outputs{};
  /// Absent if all outputs match.
  std::optional<Fault> fault{};
  /// That which was given, or which a lowered precision or a quantised model called for. Absent where each
  /// output was judged by its type.
  std::optional<double> tolerance{};
  /// What called for it: "bf16" or "quantised". Empty if it was given.
  std::string tolerance_reason{};
};

/// Runs the engine, and its model node by node on the reference kernels. If they differ, it builds and runs
/// the model a few dozen times more to find out why. It throws only what the reference kernels do.
Verification verify(const Engine& engine, const std::vector<Input>& inputs,
                    const VerifyOptions& options = {});

}  // namespace planish
