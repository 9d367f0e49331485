#include "base/log.hpp"

#include <memory>
#include <mutex>
#include <utility>

#include "base/fork.hpp"

namespace planish {
namespace {

struct Listener {
  LogSink sink;
  Severity least;
};

std::shared_ptr<const Listener> listener;

// The sink is called outside the lock, so that it may log or replace itself.
std::shared_ptr<const Listener> listener_for(Severity severity) {
  const std::lock_guard lock(tables_mutex());
  return listener && severity >= listener->least ? listener : nullptr;
}

}  // namespace

void set_log_sink(LogSink sink, Severity least) {
  auto next = sink ? std::make_shared<const Listener>(Listener{std::move(sink), least}) : nullptr;
  const std::lock_guard lock(tables_mutex());
  listener.swap(next);
}

bool is_logged(Severity severity) {
  return listener_for(severity) != nullptr;
}

void write_log(Severity severity, std::string_view message) {
  if (const auto current = listener_for(severity)) current->sink(severity, message);
}

}  // namespace planish
