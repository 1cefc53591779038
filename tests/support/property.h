#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

namespace hbmsim {

/// Random numbers that a test turns into operations. A failure shrinks to few and small ones.
class Dice {
 public:
  explicit Dice(std::vector<int> rolls) : rolls_(std::move(rolls)) {}
  bool empty() const { return next_ >= rolls_.size(); }
  std::int64_t below(std::int64_t bound) { return empty() ? 0 : rolls_[next_++] % bound; }
  std::size_t index_in(std::size_t size) {
    return static_cast<std::size_t>(below(static_cast<std::int64_t>(size)));
  }

 private:
  std::vector<int> rolls_;
  std::size_t next_ = 0;
};

/// Seeded, so that a run can be repeated. RC_PARAMS chooses another seed or more cases.
template <typename Property>
void check_with_dice(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=150", 0);
  EXPECT_TRUE(rc::check([&] {
    const auto roll = rc::gen::resize(100, rc::gen::inRange(0, 1 << 30));
    Dice dice(*rc::gen::scale(12, rc::gen::container<std::vector<int>>(roll)));
    property(dice);
  }));
}

}  // namespace hbmsim
