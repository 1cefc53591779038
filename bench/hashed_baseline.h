#pragma once

#include <absl/container/flat_hash_map.h>

#include "ordered_baseline.h"

namespace hbmsim::bench {

/// Baseline (b), the structure that libtpu is reported to use: a flat hash map by offset, and a
/// std::set by size. A hole is in the map under both its ends and keeps its place in the set, so
/// a free searches no tree, and live blocks cost nothing.
class HashedBaseline {
 public:
  explicit HashedBaseline(Bytes capacity) : lowest_(capacity) {}

  Bytes allocate(Bytes size) {
    const auto fit = by_size_.lower_bound({size, INT64_MIN});
    if (fit == by_size_.end()) return lowest_ -= size;
    const Bytes start = -fit->second;
    const Bytes rest = fit->first - size;
    remove(fit);
    if (rest > 0) add(start, rest);
    return start + rest;
  }

  void release(Bytes start, Bytes size) {
    if (const auto above = by_offset_.find(start + size); above != by_offset_.end()) {
      size += above->second->first;
      remove(above->second);
    }
    if (start == lowest_) {
      lowest_ += size;
      return;
    }
    if (const auto below = by_offset_.find(start); below != by_offset_.end()) {
      start -= below->second->first;
      size += below->second->first;
      remove(below->second);
    }
    add(start, size);
  }

 private:
  void add(Bytes start, Bytes size) {
    const auto hole = by_size_.emplace(size, -start).first;
    by_offset_.emplace(start, hole);
    by_offset_.emplace(start + size, hole);
  }

  void remove(HolesBySize::iterator hole) {
    by_offset_.erase(-hole->second);
    by_offset_.erase(hole->first - hole->second);
    by_size_.erase(hole);
  }

  Bytes lowest_;
  absl::flat_hash_map<Bytes, HolesBySize::iterator> by_offset_;
  HolesBySize by_size_;
};

}  // namespace hbmsim::bench
