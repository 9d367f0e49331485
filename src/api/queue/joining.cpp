#include "api/queue/joining.hpp"

#include <algorithm>
#include <cstring>

namespace planish {
namespace {

const Tensor& tensor_named(const Request& request, const std::string& name) {
  return std::ranges::find(request.inputs, name, &Input::name)->value.tensor();
}

Tensor with_rows(const Tensor& like, int64_t rows) {
  Shape shape = like.shape();
  shape.front() = rows;
  return {like.dtype(), shape};
}

void copy_rows(const Tensor& from, int64_t first, int64_t count, Tensor& to, int64_t place) {
  const int64_t length = from.size() / from.dim(0),
                bytes = length * static_cast<int64_t>(element_size(from.dtype()));
  if (from.dtype() == DType::string) {
    std::copy_n(from.data<std::string>() + first * length, count * length,
                to.data<std::string>() + place * length);
  } else if (bytes > 0) {
    std::memcpy(static_cast<std::byte*>(to.raw()) + place * bytes,
                static_cast<const std::byte*>(from.raw()) + first * bytes, count * bytes);
  }
}

int64_t rows_of(const Requests& requests) {
  int64_t rows = 0;
  for (const auto& request : requests) rows += request->rows;
  return rows;
}

}  // namespace

int64_t joinable_rows(const Engine& engine, const std::vector<Input>& inputs) {
  if (inputs.size() != engine.inputs().size()) return 0;
  std::optional<int64_t> rows;
  for (const TensorInfo& info : engine.inputs()) {
    const auto input = std::ranges::find(inputs, info.name, &Input::name);
    if (input == inputs.end() || !input->value.is_tensor()) return 0;
    const Tensor& tensor = input->value.tensor();
    if (tensor.rank() == 0 || tensor.raw() == nullptr || rows.value_or(tensor.dim(0)) != tensor.dim(0))
      return 0;
    rows = tensor.dim(0);
  }
  return rows.value_or(0);
}

bool may_join(const Request& a, const Request& b) {
  return a.options.threads == b.options.threads && std::ranges::all_of(a.inputs, [&](const Input& input) {
           const Tensor &ours = input.value.tensor(), &theirs = tensor_named(b, input.name);
           return ours.dtype() == theirs.dtype() && std::ranges::equal(std::span(ours.shape()).subspan(1),
                                                                       std::span(theirs.shape()).subspan(1));
         });
}

std::vector<Input> joined_inputs(const Requests& requests) {
  std::vector<Input> inputs;
  for (const auto& [name, value] : requests.front()->inputs) {
    Tensor whole = with_rows(value.tensor(), rows_of(requests));
    int64_t place = 0;
    for (const auto& request : requests) {
      copy_rows(tensor_named(*request, name), 0, request->rows, whole, place);
      place += request->rows;
    }
    inputs.emplace_back(name, std::move(whole));
  }
  return inputs;
}

std::vector<Outputs> split_outputs(const Outputs& outputs, const Requests& requests) {
  for (const auto& [name, value] : outputs) {
    if (value.tensor().dim(0) != rows_of(requests))
      fail(ErrorCode::run_failed, "output \"{}\" has not a row for each row of the batch", name);
  }
  std::vector<Outputs> parts;
  int64_t first = 0;
  for (const auto& request : requests) {
    std::vector<Outputs::Entry> entries;
    for (const auto& [name, value] : outputs) {
      Tensor own = with_rows(value.tensor(), request->rows);
      copy_rows(value.tensor(), first, request->rows, own, 0);
      entries.emplace_back(name, std::move(own));
    }
    parts.emplace_back(std::move(entries));
    first += request->rows;
  }
  return parts;
}

}  // namespace planish
