#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace planish {

/// Writes a file as `Engine::save` does: a failure leaves the old one whole. Without `overwrite`, an existing
/// file is `file_exists`.
void save_bytes(const std::string& path, std::span<const std::byte> bytes, bool overwrite = true);

/// The whole of a file or a pipe.
std::vector<std::byte> load_bytes(const std::string& path);

}  // namespace planish
