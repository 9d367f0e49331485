// What the command needs from the operating system. It is not in the library, which has no business with its
// host's console.
#pragma once

#include <string>
#include <vector>

namespace planish::cli {

/// While it lives, the standard streams pass bytes on unchanged, and a terminal reads them as UTF-8.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();  // NOLINT(performance-trivially-destructible): not on Windows.
};

/// In UTF-8, without the program's name.
std::vector<std::string> program_arguments(int argc, char** argv);

/// With what this system's file names cannot hold replaced by underscores.
std::string storable_stem(std::string stem);
/// Two names are one file if this is the same for both.
std::string file_identity(std::string name);

/// Whether standard error is a terminal that can redraw a line.
bool can_draw_progress();

}  // namespace planish::cli
