// The protocol's endpoints.
#include "server.hpp"

#include <charconv>

#include "http.hpp"
#include "metrics.hpp"

namespace planish::server {
namespace {

using Segments = std::vector<std::string>;

/// Of the path, with their escapes undone.
Segments segments_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  Segments segments;
  for (size_t i = 0; i < target.size(); ++i) {
    uint8_t byte = target[i];
    if (byte == '/' || segments.empty()) segments.emplace_back();
    if (byte == '/') continue;
    const char* const digits = target.data() + i + 1;
    if (byte == '%' && i + 2 < target.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2)
      i += 2;
    segments.back() += static_cast<char>(byte);
  }
  if (!segments.empty() && segments.back().empty()) segments.pop_back();
  return segments;
}

void expect_method(const HttpRequest& request, std::string_view method) {
  if (request.method != method && (request.method != "HEAD" || method != "GET"))
    throw Refusal(Status::method_not_allowed, "this endpoint takes {}", method);
}

/// `path` is what follows /v2/models.
void answer_for_model(const Models& models, std::span<const std::string> path, const HttpRequest& request,
                      const Respond& respond) {
  const auto named = models.find(path.front());
  if (named == models.end()) throw Refusal(Status::not_found, "there is no model \"{}\"", path.front());
  const Versions& versions = named->second;
  auto chosen = std::prev(versions.end());
  path = path.subspan(1);
  if (path.size() >= 2 && path[0] == "versions") {
    chosen = versions.find(whole_number(path[1]).value_or(-1));
    if (chosen == versions.end())
      throw Refusal(Status::not_found, "the model has no version \"{}\"", path[1]);
    path = path.subspan(2);
  }
  const ServedModel& model = *chosen->second;
  const std::string_view action = path.empty() ? std::string_view() : path.front();
  if (path.size() > 1 || (!path.empty() && action != "infer" && action != "ready" && action != "config"))
    throw Refusal(Status::not_found, "there is no such endpoint");
  expect_method(request, action == "infer" ? "POST" : "GET");
  if (action == "infer") return model.infer(request, respond);
  if (action == "config") return respond({.body = model.configuration()});
  if (action == "ready")
    return respond({.body = fmt::format(R"({{"name":{},"ready":true}})", json_string(model.name))});
  std::vector<int64_t> numbers;
  for (const auto& [number, served] : versions) numbers.push_back(number);
  respond({.body = model.metadata(numbers)});
}

HttpResponse answer_for_server(const Models& models, const Segments& path) {
  if (path == Segments{"v2", "health", "live"}) return {.body = R"({"live":true})"};
  // It listens only once every model has loaded.
  if (path == Segments{"v2", "health", "ready"}) return {.body = R"({"ready":true})"};
  if (path == Segments{"metrics"})
    return {.body = metrics_text(models), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  if (path != Segments{"v2"}) throw Refusal(Status::not_found, "there is no such endpoint");
  return {
      .body = fmt::format(
          R"({{"name":"planish","version":"{}","extensions":["binary_tensor_data","model_configuration"]}})",
          version())};
}

}  // namespace

void serve(const ServerOptions& options) {
  const Catalogue catalogue(options);
  serve_http(options, [&](const HttpRequest& request, const Respond& respond) {
    try {
      const Segments path = segments_of(request.target);
      if (path.size() > 2 && path[0] == "v2" && path[1] == "models")
        return answer_for_model(*catalogue.models(), std::span(path).subspan(2), request, respond);
      HttpResponse response = answer_for_server(*catalogue.models(), path);
      expect_method(request, "GET");
      respond(std::move(response));
    } catch (...) {
      respond(error_response(std::current_exception()));
    }
  });
}

}  // namespace planish::server
