// Writes small networks as formulas, in standard ONNX that any runtime takes.
#pragma once

#include "formats/model.hpp"
#include "planish/network.hpp"

namespace planish::vision {

class Sketch;

/// A value of a sketch. A number beside it in a formula takes its type.
struct Term {
  explicit operator bool() const { return sketch != nullptr; }

  Sketch* sketch = nullptr;
  ValueId id = kNoValue;
  DType dtype = DType::undefined;
};

class Sketch {
 public:
  /// Its inner values get names that start with `prefix`.
  explicit Sketch(std::string prefix) : prefix_(std::move(prefix)) {}
  Sketch(const Sketch&) = delete;
  Sketch& operator=(const Sketch&) = delete;

  Term input(std::string name, DType dtype, std::optional<Dims> shape = std::nullopt);
  void output(std::string name, Term term, std::optional<Dims> shape = std::nullopt);
  Term ints(const Ints& values);
  Term vector(const std::vector<double>& values, DType dtype);
  Term scalar(double value, DType dtype);
  /// One output of each type.
  std::vector<Term> node(std::string_view op, const std::vector<Term>& inputs, Attributes attrs,
                         const std::vector<DType>& outputs);

  Network network(std::map<std::string, std::string> metadata = {}) const;

 private:
  Term add(Fact fact, DType dtype);

  std::string prefix_;
  Graph graph_;
};

/// The result has the type of the first input unless it is told another.
Term op(std::string_view name, const std::vector<Term>& inputs, Attributes attrs = {},
        DType dtype = DType::undefined);

Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator/(Term a, Term b);
Term operator/(Term a, double b);
Term operator>(Term a, double b);
Term number_like(Term term, double value);

Term cast(Term term, DType dtype);
Term concat(const std::vector<Term>& terms, int64_t axis = 0);
Term slice(Term term, int64_t start, int64_t end, int64_t axis);
Term gather(Term term, Term positions, int64_t axis = 0);
/// One position of an axis, without that axis.
Term pick(Term term, int64_t position, int64_t axis = 0);
Term unsqueeze(Term term, const Ints& axes);
/// These drop the axis, as ReduceMax and ArgMax can.
Term largest(Term term, int64_t axis);
Term place_of_largest(Term term, int64_t axis);
/// The sizes of the axes from `start` up to `end`.
Term sizes_of(Term term, int64_t start, int64_t end);
/// The positions of a vector's largest values, best first: all of them, or `most`.
Term best_of(Term vector, int64_t most);

}  // namespace planish::vision
