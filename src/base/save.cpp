#include "base/save.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "base/descriptor.hpp"
#include "base/draft_path.hpp"
#include "base/file_set_switch.hpp"

namespace planish {
namespace {

// A signal is noticed between writes of this size.
constexpr size_t kMaxWriteBytes = size_t{8} << 20;

/// The type and permissions of what the path leads to, if it exists.
std::optional<mode_t> mode_of(const std::string& path) {
  struct stat status{};
  return stat(c_path(path), &status) == 0 ? std::optional(status.st_mode) : std::nullopt;
}

bool is_special(const std::string& path) {
  return !S_ISREG(mode_of(path).value_or(S_IFREG));
}

void check_vacant(const std::string& path) {
  if (mode_of(path)) fail_on_path("write", path, EEXIST);
}

void write_content(const Descriptor& file, const Rope& content, const std::string& path) {
  if (!file.is_open()) fail_on_path("write", path);
  content.scan([&](std::string_view piece) {
    for (size_t done = 0; done < piece.size(); done += kMaxWriteBytes) {
      check_for_termination();
      file.write_all(piece.substr(done, kMaxWriteBytes), path);
    }
  });
}

/// Writes and syncs the file that is to take the place of `path`.
void write_draft(const std::string& draft, const Rope& content, const std::string& path) {
  const std::optional<mode_t> old_mode = mode_of(path);
  const Descriptor file(draft, O_WRONLY | O_CREAT | O_EXCL);
  // A file that was private stays so.
  if (old_mode && file.is_open()) fchmod(file.get(), *old_mode & 0777);
  write_content(file, content, path);
  if (fsync(file.get()) != 0) fail_on_path("write", path);
  check_for_termination();
}

void publish(const std::string& draft, const std::string& path, bool overwrite) {
  if (!overwrite) {
    // Unlike a rename, a link fails if the name is taken. Some file systems have no links.
    if (link(draft.c_str(), path.c_str()) == 0) return;
    if (errno == EEXIST) fail_on_path("write", path);
  }
  if (rename(draft.c_str(), path.c_str()) != 0) fail_on_path("write", path);
}

}  // namespace

void write_file(const std::string& path, const Rope& content, bool overwrite) {
  if (is_special(path)) return write_content(Descriptor(path, O_WRONLY), content, path);
  if (!overwrite) check_vacant(path);
  const DraftPath draft(split_path(path).folder);
  write_draft(draft.path(), content, path);
  publish(draft.path(), path, overwrite);
}

void write_files(const std::string& folder, std::span<const NamedContent> files,
                 std::span<const std::string> obsolete, bool overwrite) {
  std::vector<std::string> names;
  for (const NamedContent& file : files) names.push_back(file.name);
  names.insert(names.end(), obsolete.begin(), obsolete.end());
  bool has_special = false;
  bool replaces = false;
  for (const std::string& name : names) {
    const std::string path = join_path(folder, name);
    const std::optional<mode_t> mode = mode_of(path);
    if (!mode) continue;
    if (S_ISDIR(*mode)) fail_on_path("write", path, EISDIR);
    if (S_ISREG(*mode) && !overwrite) fail_on_path("write", path, EEXIST);
    (S_ISREG(*mode) ? replaces : has_special) = true;
  }
  if (has_special || (files.size() == 1 && obsolete.empty())) {
    for (const auto& [name, content] : files) write_file(join_path(folder, name), content, overwrite);
    return;
  }
  FileSetSwitch change(folder, names);
  for (const auto& [name, content] : files)
    write_draft(change.new_path(name), content, join_path(folder, name));
  if (replaces) return change.commit();
  for (const NamedContent& file : files)
    publish(change.new_path(file.name), join_path(folder, file.name), overwrite);
}

void replace_folder(const std::string& path, std::span<const NamedContent> files) {
  const std::string parent = split_path(path).folder;
  const DraftPath fresh(parent);
  if (mkdir(c_path(fresh.path()), 0777) != 0) fail_on_path("write", path);
  for (const auto& [name, content] : files)
    write_draft(join_path(fresh.path(), name), content, join_path(path, name));
  if (renameat2(AT_FDCWD, fresh.path().c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) return;
  if (errno != ENOENT && errno != EINVAL) fail_on_path("write", path);

  // There is no old folder, or the file system cannot exchange two, as NFS cannot.
  DraftPath old(parent, ".old");
  const bool had_old = mode_of(path).has_value();
  if (had_old && rename(path.c_str(), old.path().c_str()) != 0) fail_on_path("write", path);
  if (rename(fresh.path().c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  if (had_old && rename(old.path().c_str(), path.c_str()) != 0) old.keep();
  fail_on_path("write", path, cause);
}

}  // namespace planish
