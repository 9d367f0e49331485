// The engine file: named, aligned and checksummed sections. It knows nothing of what they hold.
#pragma once

#include <vector>

#include "base/rope.hpp"
#include "formats/source.hpp"

namespace planish {

struct Section {
  std::string name;
  Rope content;
};

/// A whole file.
Rope write_container(const std::vector<Section>& sections);

/// Reads the table of an engine file, and its sections on request. Errors name the file.
class Container {
 public:
  struct Entry {
    std::string name;
    uint64_t offset = 0;
    uint64_t size = 0;
    uint64_t checksum = 0;
  };

  explicit Container(const OpenSource& source);

  /// The same file, in a form that is cheap to keep: see `OpenSource::retained`.
  Container retained() const;
  const OpenSource& source() const { return source_; }
  const std::vector<Entry>& entries() const { return entries_; }
  /// Null if there is none.
  const Entry* find(std::string_view name) const;

  /// A section that has passed its checksum: in memory that outlasts the file, in a snapshot, or mapped.
  Bytes read(const Entry& entry) const;
  Bytes snapshot(const Entry& entry) const;
  Bytes map(const Entry& entry) const;
  /// Tells `progress` now and then what fraction it has read.
  Bytes read(const Entry& entry, FunctionRef<void(double)> progress) const;

  [[noreturn]] void fail_damaged(std::string_view problem) const;

 private:
  void verify(const Entry& entry, uint64_t checksum) const;

  OpenSource source_;
  std::vector<Entry> entries_;
};

}  // namespace planish
