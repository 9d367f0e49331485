#pragma once

#include <string>

namespace planish {

/// Loads the library at this very path, for good, and gives the address of its symbol; null if it has none.
/// Throws `file_not_found`, `is_a_directory` or `io_error`.
void* load_symbol(const std::string& path, const char* name);

/// The same for a library that the system's loader looks for, such as "libz.so". Throws `io_error`.
void* find_symbol(const std::string& library, const char* name);

}  // namespace planish
