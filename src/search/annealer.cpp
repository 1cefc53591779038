#include "search/annealer.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <tuple>
#include <utility>

#include "base/parallel.h"
#include "search/chain.h"
#include "search/score.h"

namespace hbmsim {
double tune(const char* name, double fallback) {
  const char* v = std::getenv(name);
  return v ? atof(v) : fallback;
}
namespace {

const double kHot = tune("HOT", 0.3);
const double kCold = tune("COLD", 0.003);
const double kLevelShare = tune("LEVEL", 0.5);
const double kRound = tune("ROUND", 0.2);
const double kCopy = tune("COPY", 8);

/// Each gap's units sorted by `key`, frees first, except that none passes its own alloc.
template <typename Key>
Order sorted_within_gaps(const OrderSpace& space, Key key) {
  const std::vector<Unit>& units = space.units();
  const auto rank = [&](UnitIndex index) {
    const Unit& unit = units[index];
    const bool follows_alloc =
        unit.is_free && unit.partner != kNoUnit && units[unit.partner].home_gap == unit.home_gap;
    const int stage = unit.is_anchor ? 3 : follows_alloc ? 2 : unit.is_free ? 0 : 1;
    const Life* life =
        stage == 1 ? &space.model().life(space.model().action(space.events(unit).front()).buffer)
                   : nullptr;
    return std::tuple(unit.home_gap, stage, life == nullptr ? decltype(key(*life)){} : key(*life),
                      index);
  };
  std::vector<decltype(rank(0))> ranks;
  for (const UnitIndex index : space.given_order()) ranks.push_back(rank(index));
  std::sort(ranks.begin(), ranks.end());
  Order order;
  order.reserve(ranks.size());
  for (const auto& entry : ranks) order.push_back(std::get<3>(entry));
  return order;
}

class Annealer {
 public:
  Annealer(const OrderSpace& space, const AnnealTask& task, Effort& effort)
      : space_(space), task_(task), effort_(effort) {}

  Order run() {
    offer(space_.given_order());
    offer(sorted_within_gaps(
        space_, [](const Life& life) { return std::pair(-std::int64_t{life.death}, -life.size); }));
    offer(sorted_within_gaps(space_, [](const Life& life) { return -life.size; }));
    if (is_over()) return best_;
    // With a budget the number of chains must not depend on the machine.
    const auto& budget = effort_.options().budget;
    const std::size_t count =
        budget ? static_cast<std::size_t>(std::clamp<std::int64_t>(*budget / 1'000'000, 2, 64))
               : core_count();
    for (std::size_t i = 0; i < count; ++i)
      chains_.emplace_back(space_, Random(effort_.options().seed, i));
    // Short rounds come first, because most traces are easy. The last takes all that is left.
    for (double length = 0.004; !is_over(); length *= 4) {
      const double start = effort_.share_spent();
      cool(start, length > kRound * (task_.until - start) ? task_.until : start + length);
    }
    return best_;
  }

 private:
  bool is_over() const {
    return best_excess_ <= task_.goal || effort_.is_spent() || effort_.share_spent() >= task_.until;
  }

  void offer(const Order& order) {
    effort_.spend(1);
    offer(order, score_actions(space_.model(), space_.actions_of(order)).excess);
  }

  void offer(const Order& order, Bytes excess) {
    if (!best_.empty() && excess >= best_excess_) return;
    best_ = order;
    best_excess_ = excess;
  }

  /// The cost counts what lies above a level between the bound and the best peak so far. So it
  /// looks at ever fewer and higher peaks, in units that shrink with what is left to gain.
  Climate climate_at(double progress) const {
    const Bytes floor =
        std::min(task_.goal, std::max(task_.bound, task_.goal - (best_excess_ - task_.goal)));
    const auto room = static_cast<double>(std::min(best_excess_, kMaxSize) - floor);
    return {.level = floor + static_cast<Bytes>(room * kLevelShare * progress),
            .scale = std::max(room, tune("MINS", 0.02) * static_cast<double>(task_.limit + floor)),
            .temperature = kHot * std::pow(kCold / kHot, progress),
            .goal = task_.goal};
  }

  void cool(double start, double end) {
    for (Chain& chain : chains_) chain.start_from(best_);
    std::int64_t tries = 16;
    double next_selection = 0.3;
    for (double now = start; now < end && !is_over();) {
      const double progress = (now - start) / (end - start);
      const Climate climate = climate_at(progress);
      tries = std::clamp<std::int64_t>(effort_.replays_left() / std::ssize(chains_), 1, tries);
      std::vector<std::int64_t> made(chains_.size());
      parallel_for(chains_.size(),
                   [&](std::size_t i) { made[i] = chains_[i].advance(climate, tries, effort_); });
      for (std::size_t i = 0; i < chains_.size(); ++i) {
        effort_.spend(made[i]);
        if (!chains_[i].best_order().empty())
          offer(chains_[i].best_order(), chains_[i].best_excess());
      }
      effort_.report(best_excess_ + task_.limit);
      if (progress >= next_selection) {
        next_selection += 1 / kCopy;
        replace_worst_chain();
      }
      // The climate should change about a hundred times in a round.
      const double before = std::exchange(now, effort_.share_spent());
      if (now - before < (end - start) / 150) tries *= 2;
      if (now - before > (end - start) / 40) tries = std::max<std::int64_t>(tries / 2, 16);
    }
  }

  void replace_worst_chain() {
    const auto [best, worst] = std::minmax_element(
        chains_.begin(), chains_.end(),
        [](const Chain& left, const Chain& right) { return left.cost() < right.cost(); });
    if (best != worst) worst->start_from(best->order());
  }

  const OrderSpace& space_;
  const AnnealTask& task_;
  Effort& effort_;
  std::deque<Chain> chains_;
  Order best_;
  Bytes best_excess_ = kUnlimited;
};

}  // namespace

Order anneal(const OrderSpace& space, const AnnealTask& task, Effort& effort) {
  if (space.movable_count() == 0 || space.units().size() < 2) return space.given_order();
  return Annealer(space, task, effort).run();
}

}  // namespace hbmsim
