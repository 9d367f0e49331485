// NumPy's .npz: a zip archive of .npy files, stored or compressed.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "planish/error.hpp"
#include "planish/tensor.hpp"

namespace planish {

inline bool is_npz(std::string_view content) {
  return content.starts_with("PK\3\4") || content.starts_with("PK\5\6");
}

/// One array of a file. It may be of a type that no tensor has, such as pickled objects or dates, and that is
/// an error only for a caller who asks for its elements.
struct StoredArray {
  std::string name;
  std::variant<Tensor, Error> content;

  /// Null if it can be read.
  const Error* failure() const { return std::get_if<Error>(&content); }
  const Tensor& tensor() const {
    if (failure() != nullptr) throw Error(*failure());
    return std::get<Tensor>(content);
  }
};

/// In the archive's order. `name` is for messages.
std::vector<StoredArray> read_npz(std::string_view content, std::string_view name);

}  // namespace planish
