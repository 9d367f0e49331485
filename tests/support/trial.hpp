// A seeded random graph, run on the fast kernels and on the reference kernels.
#pragma once

#include <random>

#include "ops/builder.hpp"
#include "passes/analysis/precision_plan.hpp"

namespace planish::testing {

class Trial {
 public:
  /// Every third seed puts NaN, infinities and huge values among the inputs.
  explicit Trial(int seed) : random_(static_cast<unsigned>(seed)), seed_(seed) {}

  bool has_special_values() const { return seed_ % 3 == 2; }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high);
  int64_t one_of(const Ints& choices) {
    return choices[static_cast<size_t>(between(0, std::ssize(choices) - 1))];
  }
  bool maybe() { return between(0, 1) == 1; }

  Ints several(int64_t count, int64_t low, int64_t high);
  template <class T, size_t kCount>
  T pick(const T (&choices)[kCount]) {
    return choices[between(0, kCount - 1)];
  }

  /// An input of whole numbers, both ends included, converted as Cast does.
  ValueId whole_numbers(const Shape& shape, DType dtype, int64_t low, int64_t high);
  ValueId input(const Shape& shape, float spread = 1);
  ValueId input(const Tensor& values);
  ValueId weights(const Shape& shape, float spread = 1);
  ValueId op(std::string_view name, Ids inputs, Attributes attrs = {}) {
    return builder.op(name, std::move(inputs), std::move(attrs));
  }
  ValueId ints(const Ints& values) { return builder.add_ints(values); }
  Shape shape(ValueId id) const { return to_shape(builder.shape(id)); }

  /// Expects no step on a reference kernel, the reference kernels' results, and the same bits on any number
  /// of threads. Errors are measured against the values nearby, or with `is_pointwise` against each. Returns
  /// the kernels' names, each followed by a semicolon.
  std::string check(const Ids& outputs, const std::vector<std::string>& disabled = {},
                    bool is_pointwise = false);

  /// What the fast kernels give, on one thread.
  Tensor result(ValueId output, const std::vector<std::string>& disabled = {});

  /// For a part of the lowering that must change nothing.
  void expect_same_bits_without(const Ids& outputs, const std::string& disabled);

 private:
  Tensor normal(const Shape& shape, float spread);

  Graph graph_;
  std::vector<Value> inputs_;
  std::mt19937 random_;
  int seed_;

 public:
  Builder builder{graph_};
  /// What `check` lowers with.
  Precision precision = Precision::fp32;
};

}  // namespace planish::testing
