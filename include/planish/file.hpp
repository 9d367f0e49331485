#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace planish {

/// Writes a file as `Engine::save` does: a failure leaves the old one whole. Without `overwrite`, an existing
/// file is `file_exists`.
void save_bytes(const std::string& path, std::span<const std::byte> bytes, bool overwrite = true);

struct FileContent {
  /// Within its folder.
  std::string name{};
  std::span<const std::byte> bytes{};
};

/// Writes several files of one folder, and removes those named in `obsolete`. A failure or a kill leaves all
/// the old files or all the new ones, never some of each.
void save_files(const std::string& folder, const std::vector<FileContent>& files,
                const std::vector<std::string>& obsolete = {}, bool overwrite = true);

/// Makes SIGINT, SIGTERM and SIGHUP wait until a save in progress has removed its temporary files, before
/// they end the process. A signal that the program ignores or handles itself is left alone.
void remove_drafts_on_signals();

/// The whole of a file or a pipe.
std::vector<std::byte> load_bytes(const std::string& path);

}  // namespace planish
