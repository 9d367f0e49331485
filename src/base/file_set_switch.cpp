#include "base/file_set_switch.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "base/descriptor.hpp"
#include "base/fail.hpp"

namespace planish {

// Unlike a ".tmp", a stage that a kill leaves behind may still be in use.
FileSetSwitch::FileSetSwitch(std::string folder, std::vector<std::string> names)
    : folder_(folder.empty() ? "." : std::move(folder)), names_(std::move(names)), stage_(folder_, ".stage") {
  for (const std::string& path : {stage_.path(), staged("new"), staged("old")}) {
    if (mkdir(c_path(path), 0777) != 0) fail_on_path("write in", folder_);
  }
}

std::string FileSetSwitch::staged(std::string_view side, std::string_view name) const {
  return text("{}/{}{}{}", stage_.path(), side, name.empty() ? "" : "/", name);
}

bool FileSetSwitch::link_old_files() const {
  return symlink("old", staged("current").c_str()) == 0 &&
         std::ranges::all_of(names_, [&](const std::string& name) {
           return linkat(AT_FDCWD, join_path(folder_, name).c_str(), AT_FDCWD, staged("old", name).c_str(),
                         AT_SYMLINK_FOLLOW) == 0 ||
                  errno == ENOENT;
         });
}

bool FileSetSwitch::put_link(const std::string& target, const std::string& path) const {
  const std::string link = staged("link");
  return symlink(target.c_str(), link.c_str()) == 0 && rename(link.c_str(), path.c_str()) == 0;
}

bool FileSetSwitch::switch_by_links() const {
  const std::string current = split_path(stage_.path()).name + "/current";
  const auto redirect = [&](const std::string& name) {
    return put_link(join_path(current, name), join_path(folder_, name));
  };
  return std::ranges::all_of(names_, redirect) && put_link("new", staged("current"));
}

/// For a file system without links, such as FAT. A kill can then leave files missing, but never mixed.
bool FileSetSwitch::move_old_files() const {
  return std::all_of(names_.rbegin(), names_.rend(), [&](const std::string& name) {
    const std::string kept = staged("old", name);
    // Renaming a file over another link to itself would do nothing.
    unlink(kept.c_str());
    return rename(join_path(folder_, name).c_str(), kept.c_str()) == 0 || errno == ENOENT;
  });
}

/// Moves the files of one side to their places. A link for which that side has no file is removed.
bool FileSetSwitch::settle(std::string_view side) const {
  return std::ranges::all_of(names_, [&](const std::string& name) {
    const std::string path = join_path(folder_, name);
    if (rename(staged(side, name).c_str(), path.c_str()) == 0) return true;
    return errno == ENOENT &&
           (access(path.c_str(), F_OK) == 0 || unlink(path.c_str()) == 0 || errno == ENOENT);
  });
}

void FileSetSwitch::commit() {
  // Two writers that took turns name by name would mix their files.
  const Descriptor lock(folder_, O_RDONLY | O_DIRECTORY);
  uninterrupted([&] { return flock(lock.get(), LOCK_EX); });
  const bool has_links = link_old_files();
  stage_.keep(true);
  const bool has_switched = has_links ? switch_by_links() : move_old_files();
  const int cause = errno;
  if (!settle(has_switched ? "new" : "old")) fail_on_path("finish writing in", folder_);
  stage_.keep(false);
  if (!has_switched) fail_on_path("write in", folder_, cause);
}

}  // namespace planish
