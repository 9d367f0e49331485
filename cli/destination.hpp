// The rule for every file that a command writes: one that exists is replaced only with --force.
#pragma once

#include <span>

#include "options.hpp"
#include "planish/file.hpp"

namespace planish::cli {

class Destination {
 public:
  void declare(Options& options);

  bool may_overwrite() const { return force_; }
  /// Throws `file_exists`. Commands ask before their work, so that none is wasted and nothing is half
  /// written.
  void check(const std::string& path) const;
  void write(const std::string& path, std::span<const std::byte> bytes) const;
  void write(const std::string& path, const std::string& text) const;
  /// Makes the folder if need be, and replaces its files together: see `save_files`.
  void write(const std::string& folder, const std::vector<FileContent>& files,
             const std::vector<std::string>& obsolete) const;

 private:
  bool force_ = false;
};

/// For each name, one that is safe for a file and that no other has: the name itself, wherever it can be.
std::vector<std::string> file_stems(const std::vector<std::string>& names);

std::string path_in(const std::string& folder, std::string_view name);

}  // namespace planish::cli
