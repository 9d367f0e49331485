#include "base/save.hpp"

#include "base/draft_path.hpp"
#include "base/file_set_switch.hpp"
#include "base/os/os.hpp"

namespace planish {
namespace {

// A signal is noticed between writes of this size.
constexpr size_t kMaxWriteBytes = size_t{8} << 20;

void write_content(const os::Handle& file, const Rope& content) {
  content.scan([&](std::string_view piece) {
    for (size_t done = 0; done < piece.size(); done += kMaxWriteBytes) {
      check_for_termination();
      file.write(piece.substr(done, kMaxWriteBytes));
    }
  });
}

/// Writes and syncs the file that is to take the place of `path`.
void write_draft(const Path& draft, const Rope& content, const Path& path) {
  const os::Handle file = os::Handle::create(draft, path);
  // A file that was private stays so.
  os::copy_permissions(path, draft);
  write_content(file, content);
  file.sync();
  check_for_termination();
}

void publish(const Path& draft, const Path& path, bool overwrite) {
  if (const std::error_code cause = os::move_file(draft, path, overwrite)) fail_on_path("write", path, cause);
}

}  // namespace

void write_file(const Path& path, const Rope& content, bool overwrite) {
  const fs::file_status status = os::status(path);
  if (fs::exists(status) && !fs::is_regular_file(status))
    return write_content(os::Handle::open_for_writing(path), content);
  if (fs::exists(status) && !overwrite) fail_on_path("write", path, std::errc::file_exists);
  const DraftPath draft(path.parent_path());
  write_draft(draft.path(), content, path);
  publish(draft.path(), path, overwrite);
}

void write_files(const Path& folder, std::span<const NamedContent> files,
                 std::span<const std::string> obsolete, bool overwrite) {
  std::vector<std::string> names;
  for (const NamedContent& file : files) names.push_back(file.name);
  names.insert(names.end(), obsolete.begin(), obsolete.end());
  bool has_special = false;
  bool replaces = false;
  for (const std::string& name : names) {
    const fs::file_status status = os::status(folder / name);
    if (fs::is_directory(status)) fail_on_path("write", folder / name, std::errc::is_a_directory);
    if (fs::is_regular_file(status) && !overwrite)
      fail_on_path("write", folder / name, std::errc::file_exists);
    if (fs::exists(status)) (fs::is_regular_file(status) ? replaces : has_special) = true;
  }
  if (has_special || (files.size() == 1 && obsolete.empty())) {
    for (const auto& [name, content] : files) write_file(folder / name, content, overwrite);
    return;
  }
  FileSetSwitch change(folder, names);
  for (const auto& [name, content] : files) write_draft(change.new_path(name), content, folder / name);
  if (replaces) return change.commit();
  for (const NamedContent& file : files) publish(change.new_path(file.name), folder / file.name, overwrite);
}

void replace_folder(const Path& path, std::span<const NamedContent> files) {
  acting_on_path("write", path, [&] {
    const DraftPath fresh(path.parent_path());
    fs::create_directory(fresh.path());
    for (const auto& [name, content] : files) write_draft(fresh.path() / name, content, path / name);
    if (os::exchange(fresh.path(), path)) return;

    // There is no old folder, or the file system cannot exchange two, as NFS cannot.
    DraftPath old(path.parent_path(), ".old");
    if (fs::exists(path)) fs::rename(path, old.path());
    std::error_code cause, unrestored;
    fs::rename(fresh.path(), path, cause);
    if (!cause) return;
    fs::rename(old.path(), path, unrestored);
    old.keep(static_cast<bool>(unrestored));
    fail_on_path("write", path, cause);
  });
}

}  // namespace planish
