// Elementwise operators as short programs, so that several can be done in one pass over memory.
#pragma once

#include "ops/backend_op.hpp"
#include "passes/fusion/operation.hpp"

namespace planish {

struct Program {
  static constexpr int kUnused = -1;

  struct Instruction {
    Operation operation;
    /// Each is the index of an operand, or the number of operands plus the index of an earlier instruction.
    std::array<int, 3> arguments{0, kUnused, kUnused};
    PLANISH_FIELDS(operation, arguments)
  };

  /// The program of a Map, or of a standard elementwise operator. Constant scalars become parameters where
  /// they can. Whether it has kernels for the functions and the types is for a backend to say.
  static std::optional<Program> of(const InferContext& facts);

  bool reads(size_t operand) const;
  /// The operation, if the program is one function of operand 0 alone.
  std::optional<Operation> as_unary() const;

  /// They broadcast. One that is not read is there because it gives the result its rank.
  std::vector<InputRef> operands;
  /// The last one gives the result.
  std::vector<Instruction> instructions;
  PLANISH_FIELDS(operands, instructions)
};

/// A backend's operator that runs a program.
struct MapParams {
  Program program;
  DType result_type = DType::undefined;
  PLANISH_FIELDS(program, result_type)
};

void infer_map(InferContext& ctx);

/// What a backend can fuse.
struct MapTarget {
  BackendOp<MapParams> op;
  /// The node's program, if the backend can run it as part of a longer one.
  std::optional<Program> (*program_of)(const Builder&, const Node&);
  /// Whether `value` may be computed inside the program of `root`, and so never be stored.
  bool (*may_inline)(const Builder&, ValueId value, const Node& root);
  /// Whether a fused program is within the limits of the backend's kernel.
  bool (*fits)(const Program&);
};

/// For a backend's rule: replaces a chain or a diamond of elementwise nodes that ends in `node` with one Map.
Ids fuse_elementwise(Builder& builder, const Node& node, const MapTarget& target);

}  // namespace planish
