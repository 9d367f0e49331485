#include "formats/npy/npz.hpp"

#include "base/fail.hpp"
#include "formats/archive.hpp"
#include "formats/npy/npy.hpp"

namespace planish {
namespace {

std::variant<Tensor, Error> member_content(std::string_view bytes, const std::string& member,
                                           std::string_view archive) {
  if (!is_npy(bytes)) {
    return Error(ErrorCode::unknown_format,
                 text("{} holds \"{}\", which is not .npy; write it with numpy.savez", archive, member));
  }
  try {
    return read_npy(bytes, text("\"{}\" in {}", member, archive));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_input) throw;
    return error;
  }
}

}  // namespace

std::vector<StoredArray> read_npz(std::string_view content, std::string_view name) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<StoredArray> arrays;
  for_each_member(content, name, [&](const std::string& member, std::string_view bytes) {
    const size_t stem = member.size() - (member.ends_with(kSuffix) ? kSuffix.size() : 0);
    arrays.push_back({member.substr(0, stem), member_content(bytes, member, name)});
  });
  return arrays;
}

}  // namespace planish
