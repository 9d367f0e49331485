#include "base/draft_path.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>

#include "base/fail.hpp"
#include "base/folders.hpp"
#include "planish/file.hpp"

namespace planish {
namespace {

std::atomic<int> open_drafts = 0;
std::atomic<int> waiting_signal = 0;

void end_if_signalled() {
  const int signal = waiting_signal;
  if (signal == 0 || open_drafts > 0) return;
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
}

void on_termination(int signal) {
  waiting_signal = signal;
  end_if_signalled();
}

}  // namespace

DraftPath::DraftPath(std::string_view folder, std::string_view suffix) {
  // The time tells apart processes that have one id in different containers.
  static std::atomic<uint64_t> count;
  const auto now = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  path_ = join_path(folder, text(".planish-{}-{}-{:x}{}", getpid(), count++, now, suffix));
  ++open_drafts;
}

DraftPath::~DraftPath() {
  if (!is_kept_) remove_tree(path_);
  --open_drafts;
  end_if_signalled();
}

void check_for_termination() {
  if (waiting_signal != 0) fail(ErrorCode::cancelled, "the save was stopped by a signal");
}

void remove_drafts_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = on_termination;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace planish
