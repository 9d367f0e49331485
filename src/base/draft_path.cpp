#include "base/draft_path.hpp"

#include <atomic>
#include <chrono>

#include "base/fail.hpp"
#include "base/os/os.hpp"
#include "planish/file.hpp"

namespace planish {
namespace {

std::atomic<int> open_drafts = 0;
std::atomic<int> waiting_signal = 0;

void end_if_signalled() {
  const int signal = waiting_signal;
  if (signal != 0 && open_drafts == 0) os::end_by_signal(signal);
}

void on_termination(int signal) {
  waiting_signal = signal;
  end_if_signalled();
}

}  // namespace

DraftPath::DraftPath(const Path& folder, std::string_view suffix) {
  // The time tells apart processes that have one id in different containers.
  static std::atomic<uint64_t> count;
  const auto now = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  path_ = folder / text(".planish-{}-{}-{:x}{}", os::process_id(), count++, now, suffix);
  ++open_drafts;
}

DraftPath::~DraftPath() {
  std::error_code ignored;
  if (!is_kept_) fs::remove_all(path_, ignored);
  --open_drafts;
  end_if_signalled();
}

void check_for_termination() {
  if (waiting_signal != 0) fail(ErrorCode::cancelled, "the save was stopped by a signal");
}

void remove_drafts_on_signals() {
  os::handle_termination_signals(on_termination);
}

}  // namespace planish
