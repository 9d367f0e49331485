#include <gtest/gtest.h>

#include "base/compiler.hpp"
#include "base/wildcards.hpp"

namespace planish {
namespace {

TEST(Wildcards, MatchAsAShellDoes) {
  const std::vector<std::tuple<const char*, const char*, bool>> cases{
      {"*", "", true},          {"?", "", false},           {"/a/*", "/a/b/c", true},
      {"*b*c", "abcbxc", true}, {"*b*c", "abcbx", false},   {"a?c", "a/c", true},
      {"Conv", "conv", false},  {"[0-3]x", "2x", true},     {"[0-3]x", "4x", false},
      {"[!0-3]", "4", true},    {"[^ab]", "a", false},      {"[]a]", "]", true},
      {"[a-]", "-", true},      {"a[", "a[", true},         {"[*]", "a", false},
      {"a\\*", "a\\b", true},   {"[[:digit:]]", "7", true}, {"[[:digit:]x]", "y", false}};
  for (const auto& [pattern, name, expected] : cases)
    EXPECT_EQ(matches_wildcards(pattern, name), expected) << pattern << " on " << name;
}

TEST(Overflow, IsFoundAtBothEnds) {
  int64_t result = 0;
  EXPECT_FALSE(add_overflows(INT64_MAX, INT64_MIN, result));
  EXPECT_EQ(result, -1);
  EXPECT_TRUE(add_overflows(INT64_MAX, 1, result));
  EXPECT_TRUE(add_overflows(-1, INT64_MIN, result));
  EXPECT_FALSE(multiply_overflows(INT64_MIN / 2, 2, result));
  EXPECT_EQ(result, INT64_MIN);
  EXPECT_FALSE(multiply_overflows(0, INT64_MIN, result));
  EXPECT_TRUE(multiply_overflows(-1, INT64_MIN, result));
  EXPECT_TRUE(multiply_overflows(INT64_MIN, -1, result));
  EXPECT_TRUE(multiply_overflows(int64_t{1} << 32, int64_t{1} << 31, result));
}

}  // namespace
}  // namespace planish
