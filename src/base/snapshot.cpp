#include "base/snapshot.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include <cstdlib>
#include <optional>

#include "base/descriptor.hpp"

namespace planish {
namespace {

// Below this, a file and a mapping cost more than the memory that they save.
constexpr uint64_t kMinSnapshotBytes = uint64_t{128} << 10;

struct SnapshotMapping {
  void* start;
  size_t size;

  void operator()(void* /*start*/) const { munmap(start, size); }
};

/// Unlike /tmp, which is often held in memory, /var/tmp is on a disk.
std::string snapshot_folder() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

/// Leaves half of the free space to others. Passing the limit on a file's size would kill the process.
bool reserve_space(const Descriptor& file, uint64_t size) {
  struct statvfs disk{};
  rlimit file_size{};
  return fstatvfs(file.get(), &disk) == 0 && size <= uint64_t{disk.f_bavail} * disk.f_frsize / 2 &&
         getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size <= file_size.rlim_cur &&
         uninterrupted([&] { return fallocate(file.get(), 0, 0, static_cast<off_t>(size)); }) == 0;
}

std::optional<Bytes> snapshot_on_disk(uint64_t size, FunctionRef<void(PieceVisitor)> produce) {
  if (size < kMinSnapshotBytes) return std::nullopt;
  const std::string folder = snapshot_folder();
  // O_EXCL keeps the file from ever being given a name.
  const Descriptor file(folder, O_TMPFILE | O_EXCL | O_RDWR, 0600);
  if (!file.is_open() || !reserve_space(file, size)) return std::nullopt;
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return std::nullopt;
  const std::shared_ptr<void> mapping(start, SnapshotMapping{start, size});
  const std::string description = "a temporary file in " + folder;
  produce([&](std::string_view piece) { file.write_all(piece, description); });
  return Bytes{{static_cast<const char*>(start), size}, mapping};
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
  if (const auto* mapping = std::get_deleter<SnapshotMapping>(owner)) {
    madvise(mapping->start, mapping->size, MADV_DONTNEED);
  }
}

}  // namespace planish
