#pragma once

#include <optional>

#include "base/dim.hpp"
#include "planish/value.hpp"

namespace planish {

/// The most elements whose values are followed symbolically: room for any shape, or pads, with some over.
inline constexpr int64_t kMaxSymbolicElements = 64;

/// What is known of a value before it exists.
struct Fact {
  enum class Kind : uint8_t { unknown, tensor, sequence, map, map_sequence };

  Fact();
  Fact(const Fact&);
  Fact(Fact&&) noexcept;
  Fact& operator=(const Fact&);
  Fact& operator=(Fact&&) noexcept;
  ~Fact();

  static Fact tensor(DType dtype, std::optional<Dims> shape = std::nullopt);
  /// Everything, contents included.
  static Fact of(const Value& value);

  /// A tensor that is sure to be there.
  bool is_tensor() const { return kind == Kind::tensor && !optional; }
  /// A tensor whose type and every dimension are known.
  bool is_concrete() const;

  Kind kind = Kind::unknown;
  bool optional = false;
  /// Of the tensor, of a sequence's tensors, or of a map's values.
  DType dtype = DType::undefined;
  DType key_dtype = DType::undefined;
  /// Absent where even the rank is unknown. For a sequence, what all its tensors share.
  std::optional<Dims> shape;
  /// The contents, if they are fixed.
  Tensor constant;
  /// The contents of a small integer tensor that is made from sizes, in row-major order.
  std::optional<Dims> elements;
};

/// "float32[batch,3]", "int64[]", "float32" (unknown rank), "sequence<float32[?]>".
std::string to_string(const Fact& fact);

}  // namespace planish
