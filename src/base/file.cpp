#include "base/file.hpp"

#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/path.hpp"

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

File::File(std::string path)
    : path_(std::move(path)), handle_(os::Handle::open_regular(path_)), size_(handle_->size()) {}

File::File(std::string path, Bytes mapping)
    : path_(std::move(path)), mapping_(std::move(mapping)), size_(mapping_.size()) {}

std::shared_ptr<const File> File::without_handle() const {
  return std::shared_ptr<const File>(new File(path_, map()));
}

size_t File::read_some(uint64_t offset, std::span<char> to) const {
  const size_t count =
      handle_ ? handle_->read_at(offset, to) : os::read_mapped(mapping_.view.substr(offset), to);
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
  os::drop_pages(mapping_.view);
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
  os::drop_pages(mapping_.view);
}

Bytes File::map() const {
  if (size_ == 0 || !handle_) return mapping_;
  const std::shared_ptr<void> mapping = handle_->map(size_);
  if (!mapping) fail_on_path("map", path_, std::errc::not_enough_memory);
  return {{static_cast<const char*>(mapping.get()), size_}, mapping};
}

bool is_pipe(const std::string& path) {
  return fs::is_fifo(os::status(path));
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
  const os::Handle pipe = os::Handle::open_for_reading(path);
  return read_to_end([&](char* to, size_t room) { return pipe.read({to, room}); }, limit);
}

}  // namespace planish
