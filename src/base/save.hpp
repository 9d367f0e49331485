// Writing files so that a reader, a failure or a kill at any moment meets the old ones whole or the new ones
// whole. Errors name the path and the cause. Without `overwrite`, an existing file is `file_exists`.
#pragma once

#include "base/path.hpp"
#include "base/rope.hpp"

namespace planish {

/// Writes beside `path`, syncs and renames. A pipe or a device is written directly.
void write_file(const Path& path, const Rope& content, bool overwrite = true);

inline void write_file(const Path& path, std::string_view content, bool overwrite = true) {
  write_file(path, Rope(Bytes{content}), overwrite);
}

struct NamedContent {
  std::string name;
  Rope content;
};

/// Replaces several files of one folder together, and removes the `obsolete` ones in the same step. A file
/// that refers to others should come after them: where nothing is replaced, they appear in this order.
void write_files(const Path& folder, std::span<const NamedContent> files,
                 std::span<const std::string> obsolete, bool overwrite);

/// Puts a folder of these files in the place of the one at `path`, if there is one.
void replace_folder(const Path& path, std::span<const NamedContent> files);

}  // namespace planish
