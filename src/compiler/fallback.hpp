// Going down a list of backends: when an engine is built or loaded, and when a run fails.
#pragma once

#include <atomic>
#include <mutex>

#include "base/function_ref.hpp"
#include "planish/engine.hpp"

namespace planish {

using EngineDraft = std::shared_ptr<Engine::Impl>;

/// Calls `attempt` with each of the options' backends until one does not throw. Those passed over are logged,
/// and recorded in what it returns, which may be null. If all fail, one error lists every cause.
EngineDraft with_first_backend(const BuildOptions& options,
                               FunctionRef<EngineDraft(const std::string&)> attempt);

/// An engine's place in its list of backends. Each engine owns the next, which is built when it is first
/// needed.
class Fallback {
 public:
  /// The engine that now does the work of this one.
  static const Engine::Impl& current(const Engine::Impl& engine);
  static std::vector<FallbackEvent> events(const Engine::Impl& engine);

  /// Calls `work` with the current engine, and with later ones for as long as it fails through no fault of
  /// the caller's. The engine moves, for good, only to one that succeeds; so what fails everywhere never
  /// moves it.
  static void run(const Engine::Impl& engine, FunctionRef<void(const Engine::Impl&)> work);

  /// Its backend's index in the list, and why those since the engine before it were passed over.
  size_t position = 0;
  std::vector<FallbackEvent> passed_over;

 private:
  static void retry(const Engine::Impl& engine, const Engine::Impl& failed, const Error& failure,
                    FunctionRef<void(const Engine::Impl&)> work);
  static const Engine::Impl& next(const Engine::Impl& engine, const Engine::Impl& failed);
  static void move_on(const Engine::Impl& failed, const Error& failure);

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Engine::Impl> next_;
  mutable FallbackEvent departure_;
  /// Once set, the two above never change.
  mutable std::atomic<bool> has_moved_ = false;
};

}  // namespace planish
