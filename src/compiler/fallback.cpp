#include "compiler/fallback.hpp"

#include <utility>

#include "base/log.hpp"
#include "compiler/engine_impl.hpp"

namespace planish {
namespace {

using Attempt = FunctionRef<EngineDraft(const std::string&)>;

/// Whether another backend might do better with the same request.
bool is_backend_at_fault(ErrorCode code) {
  return code != ErrorCode::invalid_input && code != ErrorCode::cancelled && code != ErrorCode::timeout &&
         code != ErrorCode::damaged_engine;
}

void add_causes(std::vector<Diagnostic>& causes, const std::string& backend, const Error& error) {
  for (Diagnostic cause : error.diagnostics()) {
    cause.message = text("backend \"{}\": {}", backend, cause.message);
    causes.push_back(std::move(cause));
  }
}

void log_events(const std::string& chosen, std::span<const FallbackEvent> events) {
  for (const FallbackEvent& event : events) {
    log_message(Severity::warning, "using {} in place of {}: {}", chosen, event.backend, event.cause);
  }
}

EngineDraft first_from(size_t first, const BuildOptions& options, Attempt attempt) {
  std::vector<FallbackEvent> events;
  std::vector<Diagnostic> causes;
  for (size_t position = first; position < options.backend.size(); ++position) {
    const std::string& name = options.backend[position];
    try {
      check_precision(name, options.precision);
      EngineDraft engine = checking_memory([&] { return attempt(name); });
      if (engine) {
        engine->fallback.position = position;
        engine->fallback.passed_over = std::move(events);
      }
      return engine;
    } catch (const Error& error) {
      if (options.backend.size() == 1 || !is_backend_at_fault(error.code())) throw;
      events.push_back({name, error.code(), error.what()});
      add_causes(causes, name, error);
    }
  }
  if (causes.empty()) fail(ErrorCode::invalid_option, "the list of backends is empty");
  throw Error(std::move(causes));
}

bool is_last(const Engine::Impl& engine) {
  return engine.fallback.position + 1 >= engine.options.backend.size();
}

}  // namespace

EngineDraft with_first_backend(const BuildOptions& options, Attempt attempt) {
  EngineDraft engine = first_from(0, options, attempt);
  if (engine) log_events(engine->backend, engine->fallback.passed_over);
  return engine;
}

const Engine::Impl& Fallback::current(const Engine::Impl& engine) {
  const Engine::Impl* at = &engine;
  while (at->fallback.has_moved_.load(std::memory_order_acquire)) at = at->fallback.next_.get();
  return *at;
}

std::vector<FallbackEvent> Fallback::events(const Engine::Impl& engine) {
  std::vector<FallbackEvent> events;
  for (const Fallback* at = &engine.fallback;; at = &at->next_->fallback) {
    events.insert(events.end(), at->passed_over.begin(), at->passed_over.end());
    if (!at->has_moved_.load(std::memory_order_acquire)) return events;
    events.push_back(at->departure_);
  }
}

void Fallback::run(const Engine::Impl& engine, FunctionRef<void(const Engine::Impl&)> work) {
  const Engine::Impl& first = current(engine);
  try {
    checking_memory([&] { work(first); });
  } catch (const Error& error) {
    if (is_last(first) || !is_backend_at_fault(error.code())) throw;
    retry(engine, first, error, work);
  }
}

void Fallback::retry(const Engine::Impl& engine, const Engine::Impl& failed, const Error& failure,
                     FunctionRef<void(const Engine::Impl&)> work) {
  std::vector<std::pair<const Engine::Impl*, Error>> failures{{&failed, failure}};
  std::vector<Diagnostic> causes;
  add_causes(causes, failed.backend, failure);
  while (!is_last(*failures.back().first)) {
    const Engine::Impl* candidate = nullptr;
    try {
      candidate = &next(engine, *failures.back().first);
    } catch (const Error& error) {
      causes.insert(causes.end(), error.diagnostics().begin(), error.diagnostics().end());
      break;
    }
    for (const FallbackEvent& event : candidate->fallback.passed_over) {
      add_causes(causes, event.backend, Error(event.code, event.cause));
    }
    try {
      checking_memory([&] { work(*candidate); });
    } catch (const Error& error) {
      if (!is_backend_at_fault(error.code())) throw;
      add_causes(causes, candidate->backend, error);
      failures.emplace_back(candidate, error);
      continue;
    }
    // Publish the last failure first, so that another thread never stops at a backend that is known to fail.
    for (; !failures.empty(); failures.pop_back()) move_on(*failures.back().first, failures.back().second);
    return;
  }
  throw Error(std::move(causes));
}

const Engine::Impl& Fallback::next(const Engine::Impl& engine, const Engine::Impl& failed) {
  const Fallback& self = failed.fallback;
  const std::lock_guard lock(self.mutex_);
  if (!self.next_) {
    self.next_ = first_from(self.position + 1, engine.options, [&](const std::string& backend) {
      return compile_engine(engine.network(), engine.options, backend);
    });
  }
  return *self.next_;
}

void Fallback::move_on(const Engine::Impl& failed, const Error& failure) {
  const Fallback& self = failed.fallback;
  {
    const std::lock_guard lock(self.mutex_);
    if (self.has_moved_) return;
    self.departure_ = {failed.backend, failure.code(), failure.what()};
    self.has_moved_.store(true, std::memory_order_release);
  }
  log_events(current(failed).backend, {&self.departure_, 1});
  log_events(current(failed).backend, self.next_->fallback.passed_over);
}

}  // namespace planish
