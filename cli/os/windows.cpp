#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <fcntl.h>
#include <io.h>
#include <windows.h>
// It needs the types of windows.h.
#include <shellapi.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <memory>

#include "os/os.hpp"

namespace planish::cli {
namespace {

// The console belongs to the shell, which gets its code page back.
const UINT kShellCodePage = GetConsoleOutputCP();

std::string to_utf8(const wchar_t* wide) {
  std::string result(WideCharToMultiByte(CP_UTF8, 0, wide, -1, nullptr, 0, nullptr, nullptr), '\0');
  WideCharToMultiByte(CP_UTF8, 0, wide, -1, result.data(), static_cast<int>(result.size()), nullptr, nullptr);
  result.pop_back();
  return result;
}

}  // namespace

Console::Console() {
  for (std::FILE* const stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  // It is buffered when it goes to a file, where a server's log would be late.
  std::setvbuf(stderr, nullptr, _IONBF, 0);
  SetConsoleOutputCP(CP_UTF8);
}

Console::~Console() {
  std::fflush(stdout);
  SetConsoleOutputCP(kShellCodePage);
}

// `argv` is in the system's code page, which lacks most characters.
std::vector<std::string> program_arguments(int /*argc*/, char** /*argv*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*[], decltype(&LocalFree)> wide(CommandLineToArgvW(GetCommandLineW(), &count),
                                                               LocalFree);
  std::vector<std::string> arguments;
  for (int i = 1; i < count; ++i) arguments.push_back(to_utf8(wide[i]));
  return arguments;
}

std::string storable_stem(std::string stem) {
  std::ranges::replace_if(
      stem, [](char c) { return std::string_view(R"(<>:"|?*)").find(c) != std::string::npos; }, '_');
  // These name devices, whatever suffix follows.
  const std::string base = file_identity(stem.substr(0, stem.find('.')));
  const bool is_port = base.size() == 4 && (base.starts_with("COM") || base.starts_with("LPT")) &&
                       std::isdigit(base[3] & 0x7F);
  return is_port || base == "CON" || base == "PRN" || base == "AUX" || base == "NUL" ? "_" + stem : stem;
}

std::string file_identity(std::string name) {
  std::wstring wide(name.size() + 1, L'\0');
  MultiByteToWideChar(CP_UTF8, 0, name.c_str(), -1, wide.data(), static_cast<int>(wide.size()));
  return to_utf8(CharUpperW(wide.data()));
}

bool can_draw_progress() {
  const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(errors, &mode) && SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

}  // namespace planish::cli
