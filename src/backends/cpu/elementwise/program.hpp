// Elementwise operators as short programs, which run over blocks small enough to stay in the nearest cache.
#pragma once

#include <optional>

#include "backends/cpu/simd/layout.hpp"
#include "graph/operator.hpp"

namespace planish::cpu {

struct Instruction {
  Operation operation;
  /// Each an operand's index, or `operand_count` plus that of an earlier instruction. Unused ones repeat the
  /// first.
  std::array<size_t, 3> arguments{};
};

/// Computes in float32, with bool as 0 and 1. Its result is that of the last instruction.
struct Program {
  static constexpr size_t kMaxOperands = 8;
  static constexpr size_t kMaxInstructions = 32;

  /// The program of a Map, or of a standard operator that has one. Its operands are the node's inputs, though
  /// it takes the values of constant scalars as parameters where it can.
  static std::optional<Program> of(const InferContext& facts);

  /// Those of a Map whose result has this type.
  Attributes attributes(DType result) const;
  bool reads(size_t operand) const;

  size_t operand_count = 0;
  std::vector<Instruction> instructions{};
};

/// The standard operators that may have a program.
std::vector<std::string_view> programmable_operators();

}  // namespace planish::cpu
