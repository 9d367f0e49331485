#include "formats/nnef/writing/statements.hpp"

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/identifiers.hpp"
#include "formats/nnef/tensor_file.hpp"

namespace planish::nnef {

void need(bool condition, std::string_view what) {
  if (!condition) fail(ErrorCode::unsupported_operator, "this dialect of NNEF cannot express {}", what);
}

std::string list(const Dims& sizes) {
  Words words;
  for (const Dim& size : sizes) {
    words.push_back(to_string(size));
    need(words.back().find_first_of("?(/") == std::string::npos,
         "a size that is no sum or product of the inputs' sizes");
  }
  return text("[{}]", fmt::join(words, ", "));
}

std::string list(const Ints& values) {
  return list(to_dims(values));
}

std::string_view generic(DType dtype) {
  return dtype == DType::boolean ? "logical" : is_integer(dtype) ? "integer" : "scalar";
}

const Dims& Statements::shape(ValueId id) const {
  const Fact& fact = graph_.fact(id);
  need(fact.is_tensor() && fact.shape && fact.shape->size() <= kMaxTensorRank,
       "anything but tensors of a known rank up to 8");
  const bool is_standard =
      fact.dtype == DType::float32 || fact.dtype == DType::int64 || fact.dtype == DType::boolean;
  need(output_.is_tract ? !type_name(fact.dtype).empty() : is_standard, to_string(fact.dtype));
  return *fact.shape;
}

const Tensor& Statements::constant(ValueId id) const {
  if (!graph_.fact(id).constant) throw Undetermined{};
  return graph_.fact(id).constant;
}

std::string Statements::name(ValueId id) {
  if (!names_[id].empty()) return names_[id];
  const Fact& fact = graph_.fact(id);
  const Dims& sizes = shape(id);
  if (fact.constant) return names_[id] = variable(fact.constant);
  need(fact.elements && sizes.size() <= 1, "a matrix of sizes");
  const std::string row =
      emit(text("tract_core_cast({}, to = 'i64')", emit(list(fact.elements.value_or(Dims())))));
  return names_[id] = sizes.empty() ? emit(text("squeeze({}, axes = [0])", row)) : row;
}

std::string Statements::emit(const std::string& call, std::string name) {
  if (name.empty()) name = output_.names.claim("value");
  body_ += text("  {} = {};\n", name, call);
  return name;
}

std::string Statements::variable(const Tensor& tensor) {
  if (outer_ != nullptr) return borrowed_.emplace_back(outer_->variable(tensor));
  need(tensor.size() > 0, "an empty tensor");
  const std::string label = output_.names.claim("weights");
  output_.files[file_of(label)] = write_tensor(tensor);
  return emit(
      text("variable<{}>(label = '{}', shape = {})", generic(tensor.dtype()), label, list(tensor.shape())),
      label);
}

void Statements::write_nodes() {
  for (const Node& node : graph_.nodes) {
    if (node.output() != kNoValue && graph_.fact(node.output()).elements) continue;
    try {
      try {
        write(node);
      } catch (const Undetermined&) {
        need(false, "this with sizes or parameters that are not fixed");
      }
    } catch (const Error& error) {
      output_.problems.push_back(diagnose(node, error.code(), error.what()));
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) names_[id] = "unwritten";
      }
    }
  }
}

void Statements::write(const Node& node) {
  if (node.is("Scan") && output_.is_tract) return write_scan(*this, node);
  need(node.domain.empty() && node.input(0) != kNoValue && node.output() != kNoValue &&
           node.output(1) == kNoValue,
       node.op);
  const std::string call = call_of(*this, node);
  need(output_.is_tract || !call.starts_with("tract_"), node.op);
  const std::string& wish = graph_.values[node.output()].name;
  names_[node.output()] = emit(call, wish.empty() ? "" : output_.names.claim(as_identifier(wish)));
}

}  // namespace planish::nnef
