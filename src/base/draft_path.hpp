#pragma once

#include "base/path.hpp"

namespace planish {

/// A fresh, hidden name in a folder, for a file or folder that is not finished yet. Whatever still has that
/// name is removed with this object.
class DraftPath {
 public:
  explicit DraftPath(const Path& folder, std::string_view suffix = ".tmp");
  DraftPath(const DraftPath&) = delete;
  DraftPath& operator=(const DraftPath&) = delete;
  ~DraftPath();

  const Path& path() const { return path_; }
  /// Whether to leave it in place after all.
  void keep(bool is_kept = true) { is_kept_ = is_kept; }

 private:
  Path path_;
  bool is_kept_ = false;
};

/// Throws `cancelled` if a signal is waiting to end the process: see `remove_drafts_on_signals`.
void check_for_termination();

}  // namespace planish
