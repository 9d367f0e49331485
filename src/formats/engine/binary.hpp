// Little-endian numbers, strings and lists, written and read with no padding.
#pragma once

#include <bit>

#include "base/fail.hpp"

namespace planish {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Encoder {
 public:
  template <Plain T>
  void put(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(std::string_view string) {
    put_count(string.size());
    bytes_ += string;
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put_count(list.size());
    for (const T& item : list) put(item);
  }
  void put_count(size_t count) {
    if (count > UINT32_MAX) fail(ErrorCode::limit_exceeded, "a list of {} items is too long to save", count);
    put(static_cast<uint32_t>(count));
  }

  std::string& bytes() { return bytes_; }

 private:
  std::string bytes_;
};

/// Throws `damaged_engine` rather than read past the end.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  static void expect(bool condition, std::string_view problem) {
    if (!condition) fail(ErrorCode::damaged_engine, "{}", problem);
  }

  template <Plain T>
  T get() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  bool get_bool() { return get<uint8_t>() != 0; }
  template <class Enum>
  Enum get_up_to(Enum last) {
    const auto value = get<Enum>();
    expect(value <= last, "it holds a kind or type that does not exist");
    return value;
  }
  std::string get_string() { return std::string(take(get_count())); }
  template <Plain T>
  std::vector<T> get_list() {
    std::vector<T> list(get_count());
    for (T& item : list) item = get<T>();
    return list;
  }
  std::vector<std::string> get_strings() {
    std::vector<std::string> list(get_count());
    for (std::string& item : list) item = get_string();
    return list;
  }
  /// Each item takes a byte at least, so a false count cannot ask for much memory.
  size_t get_count() {
    const size_t count = get<uint32_t>();
    expect(count <= rest_.size(), "a list runs past its end");
    return count;
  }

 private:
  std::string_view take(size_t size) {
    expect(size <= rest_.size(), "a field runs past its end");
    const std::string_view front = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return front;
  }

  std::string_view rest_;
};

}  // namespace planish
