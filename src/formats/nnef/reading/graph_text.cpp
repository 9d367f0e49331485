#include "formats/nnef/reading/graph_text.hpp"

#include <locale>

#include "base/fail.hpp"

namespace planish::nnef {
namespace {

constexpr size_t kMaxTextBytes = size_t{32} << 20;

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  std::u16string wide(bytes.size() / 2, 0);
  for (size_t i = 0; i < wide.size(); ++i) {
    const auto first = static_cast<uint8_t>(bytes[2 * i]), second = static_cast<uint8_t>(bytes[2 * i + 1]);
    wide[i] = static_cast<char16_t>(is_big_endian ? first << 8 | second : second << 8 | first);
  }
  std::u8string narrow(wide.size() * 3, 0);
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  using Codec = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  const auto result = std::use_facet<Codec>(std::locale::classic())
                          .out(state, wide.data(), wide.data() + wide.size(), read, narrow.data(),
                               narrow.data() + narrow.size(), written);
  if (result != Codec::ok) fail(ErrorCode::invalid_model, "graph.nnef is damaged UTF-16; save it as UTF-8");
  return {narrow.data(), written};
}

}  // namespace

std::string graph_text(std::string_view content) {
  if (content.size() > kMaxTextBytes) fail(ErrorCode::limit_exceeded, "graph.nnef is over 32 MiB");
  const bool is_big_endian = content.starts_with("\xFE\xFF");
  std::string source = is_big_endian || content.starts_with("\xFF\xFE") ? from_utf16(content, is_big_endian)
                                                                        : std::string(content);
  if (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] == '\r' && source[i + 1] != '\n') source[i] = '\n';
  }
  return source;
}

}  // namespace planish::nnef
