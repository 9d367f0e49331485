#include "metrics.hpp"

#include <nlohmann/json.hpp>

namespace planish::server {
namespace {

/// Prometheus takes UTF-8, with only these three escaped.
std::string label_value(const std::string& name) {
  std::string value;
  for (const char c : nlohmann::json::parse(json_string(name)).get<std::string>())
    value += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return value;
}

uint64_t in_microseconds(double seconds) {
  return static_cast<uint64_t>(seconds * 1e6);
}

}  // namespace

std::string metrics_text(const Models& models) {
  std::map<std::string, std::string> families;
  for (const auto& [name, versions] : models) {
    for (const auto& [version, model] : versions) {
      const std::string labels = fmt::format(R"(model="{}",version="{}")", label_value(name), version);
      const auto add = [&](const std::string& metric, const char* type, const char* help, uint64_t value,
                           const char* more = "") {
        std::string& lines = families[metric];
        if (lines.empty())
          lines =
              fmt::format("# HELP nv_inference_{0} {1}\n# TYPE nv_inference_{0} {2}\n", metric, help, type);
        lines += fmt::format("nv_inference_{}{{{}{}}} {}\n", metric, labels, more, value);
      };
      const Counters& counters = model->counters();
      const QueueStatistics queue = model->statistics();
      add("request_success", "counter", "Requests that were answered", counters.successes);
      add("request_failure", "counter", "Requests that failed", counters.rejected, R"(,reason="REJECTED")");
      add("request_failure", "counter", "", counters.cancelled, R"(,reason="CANCELED")");
      add("request_failure", "counter", "", counters.other, R"(,reason="OTHER")");
      add("count", "counter", "Rows that were computed, or requests where there are no batches",
          counters.rows);
      add("exec_count", "counter", "Runs, of which a batch is one", queue.runs);
      add("request_duration_us", "counter", "Microseconds from requests to their answers",
          counters.microseconds);
      add("queue_duration_us", "counter", "Microseconds that requests waited",
          in_microseconds(queue.waiting_seconds));
      add("compute_infer_duration_us", "counter", "Microseconds that requests ran",
          in_microseconds(queue.running_seconds));
      add("pending_request_count", "gauge", "Requests that are waiting", queue.waiting);
    }
  }
  std::string text;
  for (const auto& [metric, lines] : families) text += lines;
  return text;
}

}  // namespace planish::server
