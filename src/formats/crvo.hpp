// cervo's asset: eight bytes that name a format, and then a model in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace planish::crvo {

inline constexpr size_t kHeaderBytes = 8;
/// An asset is read whole, and ONNX can be no larger.
inline constexpr uint64_t kMaxBytes = kHeaderBytes + (uint64_t{2} << 30);

enum class Payload : uint8_t { onnx = 1, nnef = 2 };

/// What follows the header; nothing unless the file that starts with `head` is an asset. Throws if the header
/// is damaged, or is all that there is.
std::optional<Payload> read_header(std::string_view name, std::string_view head);

std::string header(Payload payload);

}  // namespace planish::crvo
