#include "base/file_set_switch.hpp"

#include <algorithm>

#include "base/os/os.hpp"

namespace planish {

// Unlike a ".tmp", a stage that a kill leaves behind may still be in use.
FileSetSwitch::FileSetSwitch(const Path& folder, std::vector<std::string> names)
    : folder_(folder.empty() ? "." : folder), names_(std::move(names)), stage_(folder_, ".stage") {
  acting_on_path("write in", folder_, [&] {
    for (const Path& path : {stage_.path(), staged("new"), staged("old")}) fs::create_directory(path);
  });
}

/// False if the file system has no links.
bool FileSetSwitch::link_old_files() const try {
  fs::create_symlink("old", staged("current"));
  for (const std::string& name : names_) {
    if (fs::exists(folder_ / name)) fs::create_hard_link(fs::canonical(folder_ / name), staged("old") / name);
  }
  return true;
} catch (const fs::filesystem_error&) {
  return false;
}

void FileSetSwitch::put_link(const Path& target, const Path& path) const {
  fs::create_symlink(target, staged("link"));
  fs::rename(staged("link"), path);
}

void FileSetSwitch::switch_by_links() const {
  for (const std::string& name : names_)
    put_link(Path(stage_.path().filename()) / "current" / name, folder_ / name);
  put_link("new", staged("current"));
}

/// For a file system without links, such as FAT, and for Windows. A kill can then leave files missing, but
/// never mixed.
void FileSetSwitch::move_old_files() const {
  std::for_each(names_.rbegin(), names_.rend(), [&](const std::string& name) {
    // Renaming a file over another link to itself would do nothing.
    fs::remove(staged("old") / name);
    if (fs::exists(folder_ / name)) fs::rename(folder_ / name, staged("old") / name);
  });
}

/// Moves the files of one side to their places. A link for which that side has no file is removed.
void FileSetSwitch::settle(const Path& side) const {
  for (const std::string& name : names_) {
    if (fs::exists(fs::symlink_status(side / name))) {
      fs::rename(side / name, folder_ / name);
    } else if (!fs::exists(folder_ / name)) {
      fs::remove(folder_ / name);
    }
  }
}

void FileSetSwitch::commit() {
  std::error_code cause;
  // Two writers that took turns name by name would mix their files.
  os::with_folder_locked(folder_, [&] {
    const bool has_links = os::has_symbolic_links() && link_old_files();
    stage_.keep(true);
    try {
      has_links ? switch_by_links() : move_old_files();
    } catch (const fs::filesystem_error& error) {
      cause = error.code();
    }
    acting_on_path("finish writing in", folder_, [&] { settle(staged(cause ? "old" : "new")); });
    stage_.keep(false);
  });
  if (cause) fail_on_path("write in", folder_, cause);
}

}  // namespace planish
