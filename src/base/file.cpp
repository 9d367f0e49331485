#include "base/file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"

namespace planish {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;
// A piece and the pages that it is copied from fit in any second-level cache.
constexpr size_t kPieceBytes = size_t{256} << 10;

void check_range(std::string_view what, uint64_t size, uint64_t offset, uint64_t length) {
  if (offset <= size && length <= size - offset) return;
  fail(ErrorCode::truncated_file, "{} is cut short: it has {} bytes, and {} are wanted at offset {}", what,
       size, length, offset);
}

/// Copies from a mapped file through a pipe. If the file has been cut short, the kernel reports that as an
/// error, where a plain copy would kill the process.
ssize_t read_mapped(std::string_view from, std::span<char> to) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return -1;
  const Descriptor reader(ends[0]), writer(ends[1]);
  const ssize_t count = write(writer.get(), from.data(), std::min(from.size(), to.size()));
  if (count <= 0) return count == 0 || errno == EFAULT ? 0 : -1;
  return read(reader.get(), to.data(), count);
}

/// Pages of a mapping that have been read would otherwise go on counting as the process's memory.
void drop_pages(const Bytes& mapping) {
  if (mapping.size() > 0) madvise(const_cast<char*>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

}  // namespace

Bytes Bytes::of(std::string content) {
  const auto kept = std::make_shared<const std::string>(std::move(content));
  return {*kept, kept};
}

Bytes Bytes::copy(std::string_view content) {
  return Bytes::filled(content.size(), [&](char* to) { content.copy(to, content.size()); });
}

Bytes Bytes::filled(size_t size, FunctionRef<void(char*)> fill) {
  const std::shared_ptr<void> memory = allocate_bytes(size);
  fill(static_cast<char*>(memory.get()));
  return {{static_cast<const char*>(memory.get()), size}, memory};
}

Bytes Bytes::slice(uint64_t offset, uint64_t length) const {
  check_range("the data", size(), offset, length);
  return {view.substr(offset, length), owner};
}

File::File(std::string path) : path_(std::move(path)) {
  // Opening a pipe would otherwise wait for its writer.
  Descriptor file(path_, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) fail_on_path("read", path_);
  if (S_ISDIR(status.st_mode)) fail_on_path("read", path_, EISDIR);
  if (!S_ISREG(status.st_mode)) fail(ErrorCode::io_error, "cannot read {}: it is not a regular file", path_);
  size_ = status.st_size;
  descriptor_ = file.release();
}

File::File(std::string path, Bytes mapping)
    : path_(std::move(path)), mapping_(std::move(mapping)), size_(mapping_.size()) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::shared_ptr<const File> File::without_descriptor() const {
  return std::shared_ptr<const File>(new File(path_, map()));
}

size_t File::read_some(uint64_t offset, std::span<char> to) const {
  const ssize_t count = uninterrupted([&] {
    return descriptor_ >= 0 ? pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset))
                            : read_mapped(mapping_.view.substr(offset), to);
  });
  if (count < 0) fail_on_path("read", path_);
  if (count == 0) fail(ErrorCode::truncated_file, "{} was cut short while it was being read", path_);
  return count;
}

Bytes File::read(uint64_t offset, uint64_t length) const {
  return read(offset, length, [](std::string_view) {});
}

Bytes File::read(uint64_t offset, uint64_t length, PieceVisitor visit) const {
  check_range(path_, size_, offset, length);
  Bytes bytes = Bytes::filled(length, [&](char* to) {
    for (uint64_t done = 0; done < length;) {
      const size_t count =
          read_some(offset + done, {to + done, std::min<uint64_t>(length - done, kPieceBytes)});
      visit({to + done, count});
      done += count;
    }
  });
  drop_pages(mapping_);
  return bytes;
}

void File::scan(uint64_t offset, uint64_t length, PieceVisitor visit) const {
  check_range(path_, size_, offset, length);
  std::string buffer(std::min<uint64_t>(length, kPieceBytes), '\0');
  for (uint64_t done = 0; done < length;) {
    const size_t count =
        read_some(offset + done, {buffer.data(), std::min<uint64_t>(length - done, kPieceBytes)});
    visit({buffer.data(), count});
    done += count;
  }
  drop_pages(mapping_);
}

Bytes File::map() const {
  if (size_ == 0 || descriptor_ < 0) return mapping_;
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
    const Bytes chunk = Bytes::filled(kChunkBytes, [&](char* to) {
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
  return Bytes::filled(size, [&](char* to) {
    for (Bytes& chunk : chunks) {
      to += chunk.view.copy(to, chunk.size());
      chunk = {};
    }
  });
}

Bytes read_file(const std::string& path, StreamLimit limit) {
  if (!is_pipe(path)) return File(path).read();
  const Descriptor pipe(path, O_RDONLY);
  if (!pipe.is_open()) fail_on_path("read", path);
  const auto read_some = [&](char* to, size_t room) {
    const ssize_t count = uninterrupted([&] { return read(pipe.get(), to, room); });
    if (count < 0) fail_on_path("read", path);
    return static_cast<size_t>(count);
  };
  return read_to_end(read_some, limit);
}

}  // namespace planish
