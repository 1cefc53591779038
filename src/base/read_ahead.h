#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "base/parallel.h"

namespace hbmsim {

/// A ring of batches, which one thread fills while another takes them.
template <typename Batch>
class ReadAhead {
 public:
  /// Acts as `while (fill(batch) && take(batch))`, exceptions included, though `fill` may have run
  /// a few batches further. `fill` runs on another thread if the input is long.
  template <typename Fill, typename Take>
  void run(Fill fill, Take take) {
    for (int count = 0; count < 2 || core_count() == 1; ++count) {
      if (!fill(ring_[0]) || !take(ring_[0])) return;
    }
    const std::jthread filler([&] { fill_all(fill); });
    try {
      while (wait_for_batch() && take(ring_[taken_ % kSlots])) change([&] { ++taken_; });
    } catch (...) {
      change([&] { stopped_ = true; });
      throw;
    }
    change([&] { stopped_ = true; });
  }

 private:
  static constexpr std::size_t kSlots = 8;

  template <typename Fill>
  void fill_all(Fill& fill) {
    try {
      while (wait_for_slot() && fill(ring_[filled_ % kSlots])) change([&] { ++filled_; });
    } catch (...) {
      error_ = std::current_exception();
    }
    change([&] { stopped_ = true; });
  }

  // A thread that has to wait does so for half the ring, since waking it costs more than a batch.
  bool wait_for_slot() {
    std::unique_lock lock(mutex_);
    if (filled_ - taken_ == kSlots) changed_.wait(lock, [&] { return stopped_ || half_full(); });
    return !stopped_;
  }

  bool wait_for_batch() {
    std::unique_lock lock(mutex_);
    if (filled_ == taken_) changed_.wait(lock, [&] { return stopped_ || filled_ > taken_; });
    if (filled_ == taken_ && error_) std::rethrow_exception(error_);
    return filled_ > taken_;
  }

  bool half_full() const { return filled_ - taken_ <= kSlots / 2; }

  template <typename Change>
  void change(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    if (stopped_ || filled_ - taken_ == kSlots / 2) changed_.notify_one();
  }

  std::array<Batch, kSlots> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t filled_ = 0;
  std::size_t taken_ = 0;
  bool stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace hbmsim
