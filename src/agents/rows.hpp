// Rows in memory, and their names.
#pragma once

#include <fmt/core.h>

#include "planish/agents.hpp"

namespace planish::agents {

/// In a run or a queue.
inline constexpr size_t kMaxRows = size_t{1} << 24;

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(ErrorCode code, fmt::format_string<const Args&...> pattern,
                                                   const Args&... args) {
  throw Error(code, fmt::format(pattern, args...));
}

/// The shape of this many rows.
Shape batch_shape(const RowInfo& info, size_t rows);
/// "float32[3,4]".
std::string type_of(const RowInfo& info);

/// The position of the one with this name, with or without ":0" or "_0". Otherwise throws `code`.
size_t index_of(const std::vector<RowInfo>& infos, std::string_view name, std::string_view role,
                ErrorCode code);

/// The rows of one input or output, one after another.
class Column {
 public:
  explicit Column(const RowInfo& info);

  size_t row_bytes() const { return row_bytes_; }
  size_t row_size() const { return row_size_; }
  std::byte* row(size_t position) { return static_cast<std::byte*>(memory_.raw()) + position * row_bytes_; }
  const std::byte* row(size_t position) const { return const_cast<Column*>(this)->row(position); }

  /// Keeps the rows that it has.
  void reserve(size_t rows) {
    if (rows > capacity_) grow(rows);
  }

 private:
  void grow(size_t rows);

  size_t row_bytes_;
  size_t row_size_;
  size_t capacity_ = 0;
  Tensor memory_;
};

/// Rows from `first` on, where the model has an input or output.
struct Cursor {
  Column* column = nullptr;
  size_t first = 0;
};

/// Views `rows` rows without allocating.
TensorView view_rows(const RowInfo& info, const void* data, size_t rows);

}  // namespace planish::agents
