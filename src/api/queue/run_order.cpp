#include "api/queue/run_order.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "api/queue/joining.hpp"

namespace planish {
namespace {

// The first is brief, so that a crowd of long requests is soon sorted out.
constexpr std::array kTrialSeconds{0.01, kLongRunSeconds};
// Bounds the search for requests of one shape.
constexpr int64_t kBatchesSearched = 4;

}  // namespace

RunOrder::RunOrder(const QueueOptions& options, size_t cores)
    : pool_size_(options.pool_size),
      cores_(cores),
      max_batch_(static_cast<int64_t>(options.max_batch)),
      max_delay_(options.max_delay),
      allows_trials_(options.lets_short_runs_pass) {}

void RunOrder::add(std::shared_ptr<Request> request) {
  const auto place = std::ranges::upper_bound(waiting_, request->ticket, {}, &Request::ticket);
  waiting_.insert(place, std::move(request));
}

bool RunOrder::remove(const Request& request) {
  const auto place = std::ranges::lower_bound(waiting_, request.ticket, {}, &Request::ticket);
  if (place == waiting_.end() || place->get() != &request) return false;
  waiting_.erase(place);
  return true;
}

Requests RunOrder::remove_unwanted() {
  Requests removed;
  std::erase_if(waiting_, [&](const auto& request) {
    const bool goes = request->done && request->is_unwanted();
    if (goes) removed.push_back(request);
    return goes;
  });
  return removed;
}

Requests RunOrder::next_batch(double now) const {
  const Request& first = *waiting_.front();
  Requests batch{waiting_.front()};
  if (first.rows == 0 || first.is_unwanted()) return batch;
  int64_t rows = first.rows;
  for (const auto& other : waiting_ | std::views::drop(1) | std::views::take(kBatchesSearched * max_batch_)) {
    if (other->rows == 0 || rows + other->rows > max_batch_ || other->is_unwanted() ||
        !may_join(first, *other))
      continue;
    batch.push_back(other);
    rows += other->rows;
  }
  const bool may_fill =
      rows < max_batch_ && batch.size() == waiting_.size() && now < first.arrival + max_delay_;
  return may_fill && !running_.empty() ? Requests() : batch;
}

bool RunOrder::seems_long(const Request& request) const {
  return request.size >= smallest_long_ && request.size > largest_short_;
}

std::shared_ptr<Run> RunOrder::start_trial(double now) {
  const auto is_long = [&](const Run* run) {
    return now - run->start > kLongRunSeconds || seems_long(*run->requests.front());
  };
  if (!allows_trials_ || has_trial_ || !std::ranges::all_of(running_, is_long)) return nullptr;
  const auto trials_had = [&](const auto& request) {
    return seems_long(*request) ? kTrialSeconds.size() : request->trials;
  };
  const auto chosen = std::ranges::min_element(waiting_, {}, trials_had);
  if (trials_had(*chosen) == kTrialSeconds.size()) return nullptr;
  auto run = std::make_shared<Run>(Run{{*chosen}, now, kTrialSeconds[(*chosen)->trials++]});
  waiting_.erase(chosen);
  has_trial_ = true;
  return run;
}

std::shared_ptr<Run> RunOrder::start(double now) {
  if (waiting_.empty()) return nullptr;
  if (running_.size() >= pool_size_) return start_trial(now);
  Requests batch = next_batch(now);
  if (batch.empty()) return nullptr;
  auto run = std::make_shared<Run>(Run{std::move(batch), now});
  running_.push_back(run.get());
  int64_t size = 0;
  for (const auto& request : run->requests) remove(*request), size += request->size;
  const size_t demand = std::min(running_.size() + waiting_.size(), pool_size_);
  run->keeps_to_one_core = cores_ > 1 && demand >= cores_ && size <= largest_short_;
  return run;
}

void RunOrder::finish(const Run& run, double now, bool has_succeeded) {
  if (run.allowance) has_trial_ = false;
  std::erase(running_, &run);
  if (!has_succeeded) return;
  const int64_t size = run.requests.front()->size;
  if (now - run.start <= kLongRunSeconds) {
    largest_short_ = std::max(largest_short_, size);
  } else if (run.requests.size() == 1) {
    smallest_long_ = std::min(smallest_long_, size);
  }
}

double RunOrder::next_departure(double now) const {
  const double departure = waiting_.empty() ? now : waiting_.front()->arrival + max_delay_;
  return departure > now ? departure : INFINITY;
}

}  // namespace planish
