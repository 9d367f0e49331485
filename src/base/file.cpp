#include "base/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/folders.hpp"
#include "base/memory.hpp"

namespace planish {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
// A piece and the pages that it is copied from fit in any second-level cache.
constexpr size_t kPieceBytes = size_t{256} << 10;

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : value_(uninterrupted([&] { return open(c_path(path), flags | O_CLOEXEC, 0666); })) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (value_ >= 0) close(value_);
  }

  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }

 private:
  int value_;
};

void check_range(std::string_view what, uint64_t size, uint64_t offset, uint64_t length) {
  if (offset <= size && length <= size - offset) return;
  fail(ErrorCode::truncated_file, "{} is cut short: it has {} bytes, and {} are wanted at offset {}", what,
       size, length, offset);
}

Bytes fill_new(size_t size, FunctionRef<void(char*)> fill) {
  const std::shared_ptr<void> memory = allocate_bytes(size);
  fill(static_cast<char*>(memory.get()));
  return {{static_cast<const char*>(memory.get()), size}, memory};
}

void write_pieces(const Descriptor& file, std::span<const std::string_view> pieces, const std::string& path) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = uninterrupted([&] { return write(file.get(), rest.data(), rest.size()); });
      if (count < 0) fail_on_path("write", path);
      rest.remove_prefix(count);
    }
  }
}

/// Moves a finished file to its place.
bool publish(const std::string& draft, const std::string& path, bool overwrite) {
  if (!overwrite) {
    // Unlike a rename, a link fails if the name is taken. Some file systems have no links.
    if (link(draft.c_str(), path.c_str()) == 0) return unlink(draft.c_str()) == 0;
    if (errno == EEXIST) return false;
  }
  return rename(draft.c_str(), path.c_str()) == 0;
}

}  // namespace

Bytes Bytes::of(std::string content) {
  const auto kept = std::make_shared<const std::string>(std::move(content));
  return {*kept, kept};
}

Bytes Bytes::copy(std::string_view content) {
  return fill_new(content.size(), [&](char* to) { content.copy(to, content.size()); });
}

Bytes Bytes::slice(uint64_t offset, uint64_t length) const {
  check_range("the data", size(), offset, length);
  return {view.substr(offset, length), owner};
}

File::File(std::string path) : path_(std::move(path)) {
  // Opening a pipe would otherwise wait for its writer.
  Descriptor file(path_, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_on_path("read", path_);
  if (S_ISDIR(status.st_mode)) fail_on_path("read", path_, EISDIR);
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::io_error, "cannot read {}: it is not a regular file", path_);
  size_ = status.st_size;
  descriptor_ = file.release();
}

File::~File() {
  close(descriptor_);
}

Bytes File::read(uint64_t offset, uint64_t length) const {
  return read(offset, length, [](std::string_view) {});
}

Bytes File::read(uint64_t offset, uint64_t length, PieceVisitor visit) const {
  check_range(path_, size_, offset, length);
  return fill_new(length, [&](char* to) {
    for (uint64_t done = 0; done < length;) {
      const size_t piece = std::min<uint64_t>(length - done, kPieceBytes);
      const ssize_t count = uninterrupted(
          [&] { return pread(descriptor_, to + done, piece, static_cast<off_t>(offset + done)); });
      if (count < 0) fail_on_path("read", path_);
      if (count == 0) fail(ErrorCode::truncated_file, "{} was cut short while it was being read", path_);
      visit({to + done, static_cast<size_t>(count)});
      done += count;
    }
  });
}

Bytes File::map() const {
  if (size_ == 0) return {};
  void* const start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) fail_on_path("map", path_);
  const std::shared_ptr<void> mapping(start, [size = size_](void* address) { munmap(address, size); });
  return {{static_cast<const char*>(start), size_}, mapping};
}

bool is_pipe(const std::string& path) {
  struct stat status{};
  return stat(c_path(path), &status) == 0 && S_ISFIFO(status.st_mode);
}

Bytes read_to_end(FunctionRef<size_t(char*, size_t)> read, StreamLimit limit) {
  std::vector<Bytes> chunks;
  uint64_t size = 0;
  uint64_t most = kChunkBytes;
  for (bool ended = false; !ended;) {
    size_t filled = 0;
    const Bytes chunk = fill_new(kChunkBytes, [&](char* to) {
      while (filled < kChunkBytes && !ended) {
        const size_t count = read(to + filled, kChunkBytes - filled);
        filled += count;
        ended = count == 0;
      }
    });
    if (chunks.empty() && !ended) most = limit(chunk.view);
    chunks.push_back(chunk.slice(0, filled));
    size += filled;
    if (size > most) {
      fail(ErrorCode::limit_exceeded, "the stream is above the limit for its format, {:.3g} GiB",
           static_cast<double>(most) / (1 << 30));
    }
  }
  return fill_new(size, [&](char* to) {
    for (Bytes& chunk : chunks) {
      to += chunk.view.copy(to, chunk.size());
      chunk = {};
    }
  });
}

Bytes read_file(const std::string& path, StreamLimit limit) {
  if (!is_pipe(path)) return File(path).read();
  const Descriptor pipe(path, O_RDONLY);
  if (pipe.get() < 0) fail_on_path("read", path);
  const auto read_some = [&](char* to, size_t room) {
    const ssize_t count = uninterrupted([&] { return read(pipe.get(), to, room); });
    if (count < 0) fail_on_path("read", path);
    return static_cast<size_t>(count);
  };
  return read_to_end(read_some, limit);
}

void write_file(const std::string& path, std::span<const std::string_view> pieces, bool overwrite) {
  struct stat status{};
  const bool exists = stat(c_path(path), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    const Descriptor device(path, O_WRONLY);
    if (device.get() < 0) fail_on_path("write", path);
    return write_pieces(device, pieces, path);
  }
  if (exists && !overwrite) fail_on_path("write", path, EEXIST);

  // The time tells apart processes that have one id in different containers.
  static std::atomic<uint64_t> drafts;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  const std::string draft = text("{}.planish-{}-{}-{:x}.tmp", path.substr(0, path.rfind('/') + 1), getpid(),
                                 drafts++, static_cast<uint64_t>(now));
  const Descriptor file(draft, O_WRONLY | O_CREAT | O_EXCL);
  if (file.get() < 0) fail_on_path("write", path);
  try {
    // A file that was private stays so.
    if (exists) fchmod(file.get(), status.st_mode & 0777);
    write_pieces(file, pieces, path);
    if (fsync(file.get()) != 0 || !publish(draft, path, overwrite)) fail_on_path("write", path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace planish
