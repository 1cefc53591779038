#include "formats/gpu/inferred_start.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "formats/gpu/range_set.h"

namespace hbmsim {
namespace {

/// Bounds on the work of sizing tails. Real captures settle in a few passes.
constexpr int kMaxTailPasses = 12;
constexpr int kMaxRivalHoles = 64;

/// Touched memory within one region. An untouched neighbour acts as the end of a region does.
struct TouchedRun {
  Address start;
  Address end;
  bool small = false;
  /// Free memory above `end` that no event touches, and the most that it can be.
  Bytes tail = 0;
  Bytes most_tail = 0;

  Address top() const { return end + tail; }
};

class StartInference {
 public:
  StartInference(GpuCapture& capture, GpuPool& pool, const StartEvidence& evidence)
      : capture_(capture), pool_(pool), evidence_(evidence), granule_(pool.granule()) {}

  void infer() {
    check_alignment();
    sort_by_first_touch();
    if (!pool_.has_layout || touched_.ranges().empty()) return add_untouched({}, untouched_, 0);
    const Address lowest = touched_.ranges().begin()->first;
    const Bytes span = touched_.ranges().rbegin()->second - lowest;
    limit_ = round_down(pool_.capacity.value_or(kMaxGpuSize), granule_);
    single_ = evidence_.single_region && span <= limit_;
    spare_ = std::min(evidence_.cached.value_or(limit_), kMaxGpuSize) - untouched_;
    find_runs();
    for (int pass = 0; pass < kMaxTailPasses; ++pass) {
      if (!widen_tails()) break;
    }
    if (!single_ || !lay_out_single_region()) lay_out_regions();
  }

 private:
  using LiveEnds = std::map<Address, Address>;

  bool is_torch() const { return pool_.policy == kTorchPolicy; }
  bool is_small(const GpuBlock& block) const {
    return is_torch() && block.size <= kTorchSmallBlock;
  }
  Bytes needed(const GpuEvent& event) const { return round_up(event.requested, granule_); }

  void check_alignment() {
    const bool aligned = std::all_of(pool_.events.begin(), pool_.events.end(), [&](auto index) {
      const GpuEvent& event = capture_.events[index];
      return event.kind == GpuEvent::Kind::refused ||
             (event.block.addr.offset % granule_ == 0 && event.block.size % granule_ == 0);
    });
    if (aligned || !pool_.has_layout) return;
    pool_.has_layout = false;
    capture_.notes.push_back(
        fmt::format("The blocks of {} are not multiples of {} bytes, so another allocator than {} "
                    "placed them, and their addresses are not compared.",
                    quote(pool_.name), granule_, pool_.policy));
  }

  void sort_by_first_touch() {
    std::optional<Bytes> live_before;
    auto region = pool_.later_regions.begin();
    for (const std::uint32_t index : pool_.events) {
      for (; region != pool_.later_regions.end() && region->first <= index; ++region) {
        grown_.add(region->second.addr, region->second.addr + region->second.size);
      }
      const GpuEvent& event = capture_.events[index];
      if (event.kind == GpuEvent::Kind::refused) continue;
      const GpuBlock& block = event.block;
      const bool is_free = event.kind == GpuEvent::Kind::free;
      if (!live_before) {
        live_before = event.in_use == GpuEvent::kUnknown
                          ? 0
                          : event.in_use + (is_free ? block.size : -block.size);
      }
      if (grown_.overlaps(block.addr, block.end())) continue;
      if (is_free && !touched_.overlaps(block.addr, block.end())) {
        pool_.older.push_back({block});
        *live_before -= block.size;
      }
      touched_.add(block.addr, block.end());
      events_.push_back(index);
    }
    untouched_ = std::max<Bytes>(live_before.value_or(0), 0);
    if (pool_.has_layout) untouched_ = round_up(untouched_, granule_);
  }

  /// Calls `visit` with each event and the live blocks, to which it must `apply` the event.
  template <typename Visit>
  void walk(Visit visit) const {
    LiveEnds live = starting_blocks();
    for (const std::uint32_t index : events_) visit(capture_.events[index], live);
  }

  LiveEnds starting_blocks() const {
    LiveEnds live;
    for (const OlderBlock& older : pool_.older) live[older.block.addr] = older.block.end();
    return live;
  }

  static void apply(const GpuEvent& event, LiveEnds& live) {
    if (event.kind == GpuEvent::Kind::free) {
      live.erase(event.block.addr);
    } else {
      live[event.block.addr] = event.block.end();
    }
  }

  /// Where regions that happen to be neighbours meet. A block sits at the low end of its hole, and
  /// one that is larger than its request reaches the high end.
  std::set<Address> region_borders() const {
    std::set<Address> borders;
    walk([&](const GpuEvent& event, LiveEnds& live) {
      const GpuBlock& block = event.block;
      if (is_small(block)) {
        const Address segment{round_down(block.addr.offset, kTorchSmallSegment)};
        borders.insert({segment, segment + kTorchSmallSegment});
      }
      if (event.kind == GpuEvent::Kind::alloc) {
        const auto above = live.lower_bound(block.addr);
        if (above == live.begin() || std::prev(above)->second != block.addr) {
          borders.insert(block.addr);
        }
        if (block.size > needed(event) && !live.contains(block.end())) borders.insert(block.end());
      }
      apply(event, live);
    });
    for (const std::uint32_t index : events_) {
      const GpuBlock& block = capture_.events[index].block;
      borders.erase(borders.upper_bound(block.addr), borders.lower_bound(block.end()));
    }
    return borders;
  }

  void find_runs() {
    const std::set<Address> borders = single_ ? std::set<Address>() : region_borders();
    for (const auto& [first, end] : touched_.ranges()) {
      Address start = first;
      spare_ -= end - start;
      for (auto cut = borders.upper_bound(start); cut != borders.end() && *cut < end; ++cut) {
        runs_.push_back({std::exchange(start, *cut), *cut});
      }
      runs_.push_back({start, end});
    }
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      TouchedRun& run = runs_[i];
      Address ceiling = i + 1 < runs_.size() ? runs_[i + 1].start : run.end + limit_;
      if (const auto next = grown_.ranges().lower_bound(run.end); next != grown_.ranges().end()) {
        ceiling = std::min(ceiling, next->first);
      }
      // Within one region, something live lies between two holes.
      run.most_tail = ceiling - run.end - (single_ ? granule_ : 0);
    }
    for (const std::uint32_t index : events_) {
      const GpuEvent& event = capture_.events[index];
      TouchedRun& run = runs_[run_at(event.block.addr)];
      run.small = is_small(event.block);
      if (run.small) {
        run.most_tail =
            std::min(run.most_tail, round_up(run.end.offset, kTorchSmallSegment) - run.end.offset);
      }
      if (event.kind == GpuEvent::Kind::alloc && event.block.size > needed(event) &&
          event.block.end() == run.end) {
        run.most_tail = 0;
      }
    }
    open_top_ = single_ && evidence_.open_top;
    if (open_top_) runs_.back().tail = runs_.back().most_tail = limit_;
  }

  std::size_t run_at(Address addr) const {
    const auto past = std::partition_point(
        runs_.begin(), runs_.end(), [&](const TouchedRun& run) { return run.start <= addr; });
    return static_cast<std::size_t>(past - runs_.begin()) - 1;
  }

  /// The size of the hole at the top of a run.
  static Bytes top_hole(const TouchedRun& run, const LiveEnds& live) {
    const auto above = live.lower_bound(run.end);
    return run.top() -
           (above == live.begin() ? run.start : std::max(run.start, std::prev(above)->second));
  }

  /// Widens each tail to the least that the events call for: a hole that was split was large
  /// enough to be, and one that was passed over was no closer a fit. Returns whether any grew.
  bool widen_tails() {
    bool widened = false;
    std::set<std::tuple<bool, Bytes, std::size_t>> top_holes;
    std::vector<Bytes> sizes(runs_.size());
    const auto remeasure = [&](std::size_t run, const LiveEnds& live) {
      top_holes.erase({runs_[run].small, sizes[run], run});
      sizes[run] = top_hole(runs_[run], live);
      top_holes.emplace(runs_[run].small, sizes[run], run);
    };
    const auto widen = [&](std::size_t run, Bytes more, const LiveEnds& live) {
      more = round_up(more, granule_);
      if (more > std::min(spare_, runs_[run].most_tail - runs_[run].tail)) return;
      runs_[run].tail += more;
      spare_ -= more;
      widened = true;
      remeasure(run, live);
    };
    const LiveEnds start = starting_blocks();
    for (std::size_t run = 0; run < runs_.size(); ++run) remeasure(run, start);
    std::vector<std::size_t> rivals;
    walk([&](const GpuEvent& event, LiveEnds& live) {
      const std::size_t own = run_at(event.block.addr);
      if (event.kind == GpuEvent::Kind::alloc) {
        const Bytes size = needed(event);
        const auto above = live.upper_bound(event.block.addr);
        const bool at_top = above == live.end() || above->first >= runs_[own].end;
        const Bytes rest = runs_[own].top() - event.block.end();
        const Bytes least = is_torch() ? torch_least_rest(size) : bfc_least_rest(size);
        if (at_top && event.block.size == size && rest > 0 && rest < least) {
          widen(own, least - rest, live);
        }
        const Bytes chosen = (at_top ? runs_[own].top() : above->first) - event.block.addr;
        rivals.clear();
        for (auto hole = top_holes.lower_bound({runs_[own].small, size, 0});
             hole != top_holes.end() && *hole < std::tuple(runs_[own].small, chosen, own) &&
             std::ssize(rivals) < kMaxRivalHoles;
             ++hole) {
          if (std::get<2>(*hole) != own) rivals.push_back(std::get<2>(*hole));
        }
        for (const std::size_t rival : rivals) {
          widen(rival, chosen - sizes[rival] + (rival < own ? 1 : 0), live);
        }
      }
      apply(event, live);
      remeasure(own, live);
    });
    return widened;
  }

  void add_untouched(Address addr, Bytes size, Bytes unseen_free) {
    if (size > 0) pool_.older.push_back({{.addr = addr, .size = size}, true, unseen_free});
  }

  /// The untouched live bytes fill the gaps between the runs, and what is left lies below them.
  bool lay_out_single_region() {
    std::vector<std::pair<Address, Bytes>> gaps;
    for (std::size_t i = 0; i + 1 < runs_.size(); ++i) {
      gaps.emplace_back(runs_[i].top(), runs_[i + 1].start - runs_[i].top());
    }
    Address highest = open_top_ ? runs_.back().end : runs_.back().top();
    if (!open_top_ && untouched_ > 0) {
      gaps.emplace_back(highest, granule_);
      highest = highest + granule_;
    }
    Bytes left = untouched_;
    for (const auto& gap : gaps) left -= gap.second;
    const Address base = runs_.front().start - std::max<Bytes>(left, 0);
    if (highest - base > limit_) {
      if (open_top_) runs_.back().tail = 0;
      return false;
    }
    pool_.starting_regions.push_back({base, limit_});
    add_untouched(base, left, 0);
    for (const auto& [addr, size] : gaps) {
      const Bytes unseen = std::clamp<Bytes>(-left, 0, size);
      add_untouched(addr, size, unseen);
      left += unseen;
    }
    return true;
  }

  /// All that is untouched, live or cached, goes into one region below the others.
  void lay_out_regions() {
    for (const TouchedRun& run : runs_) {
      pool_.starting_regions.push_back({run.start, run.top() - run.start, run.small});
    }
    const Bytes unseen = evidence_.cached ? round_down(std::max<Bytes>(spare_, 0), granule_) : 0;
    const Bytes size = untouched_ + unseen;
    if (size == 0) return;
    pool_.starting_regions.push_back({Address{-size}, size});
    add_untouched(Address{-size}, size, unseen);
  }

  GpuCapture& capture_;
  GpuPool& pool_;
  const StartEvidence& evidence_;
  Bytes granule_;
  /// The events outside the regions that the pool took during the capture.
  std::vector<std::uint32_t> events_;
  RangeSet grown_;
  RangeSet touched_;
  std::vector<TouchedRun> runs_;
  /// Live bytes that no event touches, and memory that tails may still take.
  Bytes untouched_ = 0;
  Bytes spare_ = 0;
  Bytes limit_ = 0;
  bool single_ = false;
  bool open_top_ = false;
};

}  // namespace

void infer_start(GpuCapture& capture, GpuPool& pool, const StartEvidence& evidence) {
  StartInference(capture, pool, evidence).infer();
}

void note_inferred_start(GpuCapture& capture) {
  Bytes freed = 0;
  Bytes untouched = 0;
  Bytes unseen = 0;
  bool has_regions = false;
  const auto add = [](Bytes& sum, Bytes more) { sum = std::min(sum + more, kMaxSize); };
  for (const GpuPool& pool : capture.pools) {
    has_regions = has_regions || !pool.starting_regions.empty();
    for (const OlderBlock& older : pool.older) {
      add(older.inferred ? untouched : freed, older.block.size - older.unseen_free);
      add(unseen, older.unseen_free);
    }
  }
  if (freed + untouched > 0) {
    capture.notes.push_back(fmt::format(
        "The capture starts mid-run, with {} live over all pools: {} that it frees, and {} known "
        "only from the allocator's counter.",
        format_size(freed + untouched), format_size(freed), format_size(untouched)));
  }
  if (unseen > 0) {
    capture.notes.push_back(fmt::format(
        "{} of the starting heap is holes that no event touches. They count as free, and nothing "
        "is placed in them.",
        format_size(unseen)));
  }
  if (has_regions) {
    capture.notes.emplace_back(
        "The file lists no starting regions. Their holes are inferred as the least that explain "
        "its addresses, so matching those addresses is no independent test of the policy.");
  }
}

}  // namespace hbmsim
