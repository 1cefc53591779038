#pragma once

#include <map>
#include <set>
#include <utility>

#include "base/bytes.h"

namespace hbmsim::bench {

/// Holes by size and then by falling address, so that the first that fits is the TPU's choice.
using HolesBySize = std::set<std::pair<Bytes, Bytes>>;

/// Baseline (a): the TPU's rules on a std::map of holes and a std::set by size. As in the engine,
/// the caller keeps each block's size, and the bottom hole is kept out of the index.
class OrderedBaseline {
 public:
  explicit OrderedBaseline(Bytes capacity) : lowest_(capacity) {}

  Bytes allocate(Bytes size) {
    const auto fit = by_size_.lower_bound({size, INT64_MIN});
    if (fit == by_size_.end()) return lowest_ -= size;
    const Bytes start = -fit->second;
    const Bytes rest = fit->first - size;
    by_size_.erase(fit);
    if (rest == 0) {
      by_address_.erase(start);
    } else {
      by_address_[start] = rest;
      by_size_.emplace(rest, -start);
    }
    return start + rest;
  }

  void release(Bytes start, Bytes size) {
    auto above = by_address_.lower_bound(start);
    if (above != by_address_.end() && above->first == start + size) {
      size += above->second;
      by_size_.erase({above->second, -above->first});
      above = by_address_.erase(above);
    }
    if (start == lowest_) {
      lowest_ += size;
      return;
    }
    const auto below = above == by_address_.begin() ? by_address_.end() : std::prev(above);
    if (below != by_address_.end() && below->first + below->second == start) {
      by_size_.erase({below->second, -below->first});
      by_size_.emplace(below->second += size, -below->first);
    } else {
      by_address_.emplace_hint(above, start, size);
      by_size_.emplace(size, -start);
    }
  }

 private:
  Bytes lowest_;
  std::map<Bytes, Bytes> by_address_;
  HolesBySize by_size_;
};

}  // namespace hbmsim::bench
