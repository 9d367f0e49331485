#include "base/rope.hpp"

#include <utility>

namespace planish {
namespace {

// Below this a piece is cheaper to copy than to write by itself.
constexpr size_t kLeastShared = 4096;

}  // namespace

void Rope::append(std::string_view small) {
  tail_ += small;
  size_ += small.size();
}

void Rope::append(Bytes bytes) {
  if (bytes.size() < kLeastShared) return append(bytes.view);
  if (!tail_.empty()) finished_.push_back(Bytes::of(std::exchange(tail_, {})));
  size_ += bytes.size();
  finished_.push_back(std::move(bytes));
}

void Rope::append(const Rope& rope) {
  for (const Bytes& piece : rope.finished_) append(piece);
  append(std::string_view(rope.tail_));
}

uint64_t Rope::pad(size_t alignment) {
  append(std::string(align_up(size_, alignment) - size_, '\0'));
  return size_;
}

std::vector<std::string_view> Rope::pieces() const {
  std::vector<std::string_view> result;
  for (const Bytes& piece : finished_) result.push_back(piece.view);
  result.emplace_back(tail_);
  return result;
}

void Rope::copy_to(void* memory) const {
  auto* to = static_cast<char*>(memory);
  for (const std::string_view piece : pieces()) to += piece.copy(to, piece.size());
}

std::vector<std::byte> Rope::to_vector() const {
  std::vector<std::byte> bytes(size_);
  copy_to(bytes.data());
  return bytes;
}

Bytes Rope::join() const {
  const std::shared_ptr<void> memory = allocate_bytes(size_);
  copy_to(memory.get());
  return {{static_cast<const char*>(memory.get()), size_}, memory};
}

}  // namespace planish
