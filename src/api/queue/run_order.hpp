// Which requests run next. It has no threads and reads no clock.
//
// Requests go in order of arrival. But when long runs hold the whole pool, one more context gives each
// request a brief trial. A short one ends within it. Any other is stopped and keeps its place, which is safe
// because these runs keep no state, and which holds no memory as a suspended run would.
#pragma once

#include <deque>

#include "api/queue/request.hpp"
#include "planish/run_queue.hpp"

namespace planish {

/// A run that has taken this long is a long one.
inline constexpr double kLongRunSeconds = 0.1;

class RunOrder {
 public:
  RunOrder(const QueueOptions& options, size_t cores);

  void set_pool_size(size_t size) { pool_size_ = size; }
  size_t pool_size() const { return pool_size_; }
  const std::deque<std::shared_ptr<Request>>& waiting() const { return waiting_; }

  /// By its ticket, so one that comes back has its old place.
  void add(std::shared_ptr<Request> request);
  /// False if it is not waiting.
  bool remove(const Request& request);
  /// Those with a completion that are no longer wanted.
  Requests remove_unwanted();

  /// Null if nothing may start now.
  std::shared_ptr<Run> start(double now);
  void finish(const Run& run, double now, bool has_succeeded);
  /// When the first request will have waited long enough for its batch to fill, if that is still to come.
  double next_departure(double now) const;

 private:
  Requests next_batch(double now) const;
  std::shared_ptr<Run> start_trial(double now);
  bool seems_long(const Request& request) const;

  size_t pool_size_, cores_;
  int64_t max_batch_;
  double max_delay_;
  bool allows_trials_;
  std::deque<std::shared_ptr<Request>> waiting_;
  std::vector<const Run*> running_;
  bool has_trial_ = false;
  /// Of the sizes of requests that have succeeded.
  int64_t largest_short_ = -1, smallest_long_ = INT64_MAX;
};

}  // namespace planish
