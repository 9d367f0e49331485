#include "base/snapshot.hpp"

#include <optional>

#include "base/os/os.hpp"
#include "base/path.hpp"

namespace planish {
namespace {

// Below this, a file and a mapping cost more than the memory that they save.
constexpr uint64_t kMinSnapshotBytes = uint64_t{128} << 10;

/// As the deleter of a snapshot's owner, it tells that from other owners.
struct SnapshotMapping {
  std::shared_ptr<void> mapping;
  size_t size;

  std::string_view view() const { return {static_cast<const char*>(mapping.get()), size}; }
  void operator()(void* /*start*/) { mapping.reset(); }
};

std::optional<Bytes> snapshot_on_disk(uint64_t size, FunctionRef<void(PieceVisitor)> produce) {
  const std::optional<os::Handle> file =
      size >= kMinSnapshotBytes ? os::Handle::create_nameless(size) : std::nullopt;
  if (!file || !file->map(size)) return std::nullopt;
  produce([&](std::string_view piece) { file->write(piece); });
  // On Windows, a mapping need not show what is written after it is made.
  const SnapshotMapping mapped{file->map(size), size};
  if (!mapped.mapping) fail_on_path("map", "a temporary file", std::errc::not_enough_memory);
  return Bytes{mapped.view(), std::shared_ptr<void>(mapped.mapping.get(), mapped)};
}

}  // namespace

Bytes snapshot(uint64_t size, FunctionRef<void(PieceVisitor)> produce) {
  if (std::optional<Bytes> mapped = snapshot_on_disk(size, produce)) return *std::move(mapped);
  return Bytes::filled(
      size, [&](char* to) { produce([&](std::string_view piece) { to += piece.copy(to, piece.size()); }); });
}

Bytes snapshot(const Bytes& bytes) {
  if (!bytes.owner || is_snapshot(bytes.owner)) return bytes;
  return snapshot_on_disk(bytes.size(), [&](PieceVisitor put) { put(bytes.view); }).value_or(bytes);
}

bool is_snapshot(const std::shared_ptr<const void>& owner) {
  return std::get_deleter<SnapshotMapping>(owner) != nullptr;
}

void evict(const std::shared_ptr<const void>& owner) {
  if (const auto* mapping = std::get_deleter<SnapshotMapping>(owner)) os::drop_pages(mapping->view());
}

}  // namespace planish
