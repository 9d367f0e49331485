// An inference request, whose JSON ends at its first zero byte if it has one; or a config.pbtxt.
#include <cstdlib>

#include "exercise.hpp"
#include "server/infer_response.hpp"
#include "server/model_config.hpp"

using namespace planish;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string body(fuzz::text_of(data, size));
  fuzz::attempt([&] { server::read_model_config(body); });
  std::optional<std::string> json_length;
  if (const size_t end = body.find('\0'); end != std::string::npos) {
    json_length = std::to_string(end);
    body.erase(end, 1);
  }
  try {
    auto [inputs, expectations, timeout] = server::read_infer_request(body, json_length);
    std::vector<Outputs::Entry> echoed;
    expectations.outputs.clear();
    for (const auto& [name, value] : inputs) {
      echoed.emplace_back(name, value);
      expectations.outputs.push_back({name, expectations.is_binary});
    }
    server::infer_response("model", 1, expectations, Outputs(std::move(echoed)));
  } catch (const server::Refusal& refusal) {
    if (refusal.status != server::Status::bad_request) std::abort();
  }
  return 0;
}
