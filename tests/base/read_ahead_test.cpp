#include "base/read_ahead.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace hbmsim {
namespace {

TEST(ReadAhead, DeliversEveryBatchInOrderBeforeTheErrorThatFollows) {
  for (int length = 0; length < 40; ++length) {
    int filled = 0;
    int taken = 0;
    const auto fill = [&](int& batch) {
      if (filled == length) throw std::runtime_error("damaged");
      batch = filled++;
      return true;
    };
    EXPECT_THROW(ReadAhead<int>().run(fill, [&](int batch) { return batch == taken++; }),
                 std::runtime_error);
    EXPECT_EQ(taken, length);
  }
}

TEST(ReadAhead, StopsAnEndlessInputWhenTheTakerStopsOrThrows) {
  const auto endless = [](int& /*batch*/) { return true; };
  int taken = 0;
  ReadAhead<int>().run(endless, [&](int /*batch*/) { return ++taken < 1000; });
  EXPECT_EQ(taken, 1000);
  const auto throws_later = [&](int /*batch*/) {
    if (++taken == 2000) throw std::runtime_error("bad line");
    return true;
  };
  EXPECT_THROW(ReadAhead<int>().run(endless, throws_later), std::runtime_error);
}

}  // namespace
}  // namespace hbmsim
