#include "tools/inputs/arrays.hpp"

#include <algorithm>
#include <utility>

#include "base/convert.hpp"
#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/path.hpp"
#include "base/rope.hpp"
#include "base/save.hpp"
#include "formats/npy/npy.hpp"
#include "formats/npy/npz.hpp"
#include "formats/source.hpp"
#include "planish/file.hpp"
#include "planish/npy.hpp"

namespace planish {
namespace {

void check_holds_arrays(std::string_view content, const std::string& name) {
  if (content.empty()) fail(ErrorCode::empty_file, "{} is empty", name);
  if (is_npy(content) || is_npz(content)) return;
  refuse_failed_download(name, content);
  fail(ErrorCode::unknown_format, "{} is neither .npy nor .npz; write it with numpy.save or numpy.savez",
       name);
}

Outputs readable_arrays(const std::vector<StoredArray>& arrays) {
  const bool has_readable = std::ranges::count(arrays, nullptr, &StoredArray::failure) > 0;
  std::vector<std::pair<std::string, Value>> readable;
  for (const StoredArray& array : arrays) {
    if (has_readable && array.failure() != nullptr) {
      log_message(Severity::warning, "leaving an array out: {}", array.failure()->what());
    } else {
      readable.emplace_back(array.name, array.tensor());
    }
  }
  return Outputs(std::move(readable));
}

}  // namespace

std::vector<StoredArray> arrays_in(std::string_view content, const std::string& name) {
  check_holds_arrays(content, name);
  if (is_npy(content)) return {{"", read_npy(content, name)}};
  return read_npz(content, name);
}

Outputs read_arrays(const std::string& path) {
  const auto limit = [&](std::string_view head) {
    check_holds_arrays(head, path);
    return kMaxStreamBytes;
  };
  return checking_memory([&] { return readable_arrays(arrays_in(read_file(path, limit).view, path)); });
}

Outputs read_arrays(std::span<const std::byte> bytes) {
  return checking_memory([&] { return readable_arrays(arrays_in(as_text(bytes), "the data in memory")); });
}

std::vector<std::byte> to_npy(const TensorView& view) {
  const Tensor borrowed(view.dtype(), Shape(view.shape().begin(), view.shape().end()), view.raw(), nullptr);
  return checking_memory([&] { return write_npy(borrowed); });
}

Tensor astype(const Tensor& tensor, DType dtype) {
  try {
    return converted(tensor, dtype, /*saturate=*/false);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_node) throw;
    fail(ErrorCode::invalid_input, "{} cannot be converted to {}", tensor.dtype(), dtype);
  }
}

void save_bytes(const std::string& path, std::span<const std::byte> bytes, bool overwrite) {
  write_file(path, as_text(bytes), overwrite);
}

void save_files(const std::string& folder, const std::vector<FileContent>& files,
                const std::vector<std::string>& obsolete, bool overwrite) {
  checking_memory([&] {
    const auto check_name = [&](const std::string& name) {
      if (!name.empty() && !Path(name).has_parent_path()) return;
      fail(ErrorCode::invalid_option, "\"{}\" is not the name of a file in {}", name, folder);
    };
    std::ranges::for_each(obsolete, check_name);
    std::vector<NamedContent> contents;
    for (const auto& [name, bytes] : files) {
      check_name(name);
      contents.push_back({name, Rope(Bytes{as_text(bytes)})});
    }
    write_files(folder, contents, obsolete, overwrite);
  });
}

std::vector<std::byte> load_bytes(const std::string& path) {
  return checking_memory([&] { return Rope(read_file(path)).to_vector(); });
}

}  // namespace planish
