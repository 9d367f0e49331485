#pragma once

#include <vector>

#include "base/draft_path.hpp"
#include "planish/path.hpp"

namespace planish {

/// Replaces several files of a folder at one instant, although a rename changes only one name.
///
/// A hidden stage folder holds `new/` with the new files, `old/` with hard links to the old ones, and a
/// symbolic link `current`, which points at `old`. First each name becomes a link to `current/NAME`, which
/// changes no contents. Then one rename points `current` at `new`. Last, the new files take the places of the
/// links. After a kill at any point, all names lead to old contents or all lead to new ones.
class FileSetSwitch {
 public:
  FileSetSwitch(const Path& folder, std::vector<std::string> names);

  /// Where to write a new file. A name that gets none is removed.
  Path new_path(const std::string& name) const { return staged("new") / name; }
  void commit();

 private:
  Path staged(const char* name) const { return stage_.path() / name; }
  bool link_old_files() const;
  void put_link(const Path& target, const Path& path) const;
  void switch_by_links() const;
  void move_old_files() const;
  void settle(const Path& side) const;

  Path folder_;
  std::vector<std::string> names_;
  DraftPath stage_;
};

}  // namespace planish
