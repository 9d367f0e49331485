#include "base/rope.hpp"

#include <set>
#include <utility>

#include "base/snapshot.hpp"

namespace planish {
namespace {

// Below this a piece is cheaper to copy than to write by itself.
constexpr size_t kMinShared = 4096;

}  // namespace

void Rope::append(std::string_view small) {
  tail_ += small;
  size_ += small.size();
}

void Rope::append(Bytes bytes) {
  if (bytes.size() < kMinShared) return append(bytes.view);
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

void Rope::scan(PieceVisitor visit) const {
  std::set<std::shared_ptr<const void>, std::owner_less<>> snapshots;
  for (const Bytes& piece : finished_) {
    visit(piece.view);
    if (is_snapshot(piece.owner)) snapshots.insert(piece.owner);
  }
  visit(tail_);
  for (const auto& owner : snapshots) evict(owner);
}

void Rope::copy_to(void* memory) const {
  auto* to = static_cast<char*>(memory);
  scan([&](std::string_view piece) { to += piece.copy(to, piece.size()); });
}

std::vector<std::byte> Rope::to_vector() const {
  std::vector<std::byte> bytes(size_);
  copy_to(bytes.data());
  return bytes;
}

Bytes Rope::join() const {
  return Bytes::filled(size_, [&](char* to) { copy_to(to); });
}

}  // namespace planish
