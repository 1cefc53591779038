#include "base/units.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/text.h"

namespace hbmsim {
namespace {

TEST(Units, PrintAsTheRuntimeDoes) {
  EXPECT_EQ(format_size(0), "0B");
  EXPECT_EQ(format_size(1023), "1023B");
  EXPECT_EQ(format_size(4096), "4.0K");
  EXPECT_EQ(format_size(12186969088), "11.35G");
  EXPECT_EQ(format_size(-3 * kMiB), "-3.00M");
  EXPECT_EQ(format_count(-1234567), "-1,234,567");
}

TEST(Units, ReadWhatPeopleType) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("512k"), 512 * kKiB);
  EXPECT_EQ(parse_size(" 16 GiB "), 16 * kGiB);
  EXPECT_EQ(parse_size("1.5G"), 3 * kGiB / 2);
  EXPECT_EQ(parse_size("16GB"), 16'000'000'000);
  EXPECT_EQ(parse_size("16GB", DecimalUnits::powers_of_1024), 16 * kGiB);
  for (const char* text : {"", "G", "-1", "1.2.3", "1X", "11.35", "9E", "99999999999999999999"}) {
    EXPECT_THROW(parse_size(text), InputError) << text;
  }
}

TEST(Text, CannotSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff\xc3\xa9"), "a\\x1b[2J\\x0a\\xff\xc3\xa9");
  EXPECT_EQ(shell_word("it's here"), "'it'\\''s here'");
}

}  // namespace
}  // namespace hbmsim
