#include "api/queue/request.hpp"

#include "runtime/runner.hpp"

namespace planish {

int64_t elements_in(const std::vector<Input>& inputs) {
  int64_t total = 0;
  for (const Input& input : inputs) total += input.value.is_tensor() ? input.value.tensor().size() : 0;
  return total;
}

Request::Request(const std::vector<Input>& given, RunOptions its_options)
    : inputs(given), options(std::move(its_options)), size(elements_in(given)) {}

Request::Request(const std::vector<Input>& given, RunOptions its_options, Completion completion,
                 std::shared_ptr<const void> its_owner)
    : owner(std::move(its_owner)),
      copies(given),
      inputs(copies),
      options(std::move(its_options)),
      done(std::move(completion)),
      size(elements_in(given)) {
  options.poll = nullptr;
  for (Input& input : copies) input.value = deep_copy(input.value);
}

void Request::watch() try {
  if (!is_abandoned) limits.check();
} catch (...) {
  abandonment = std::current_exception();
  is_abandoned = true;
}

}  // namespace planish
