#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnose/heap.h"

namespace hbmsim {

/// Buffers of one source line that died together, and the stranded bytes that they left.
struct HoleOrigin {
  BufferGroup buffers;
  Position first_death;
  std::int64_t last_death = 0;
  /// The frees' own `cause` and `site`.
  std::string cause;
  std::string death_site;
};

/// Remembers the last occupant of every free range.
class HoleHistory final : public ReplayObserver {
 public:
  void applied(Replayer& replay, const Event& event, const Action& action) override;
  void recovered(Replayer& replay, const Action& action, const RecoveryWork& work) override;

  /// For the stranded holes of `heap`, which must be `pool` as it stands now. The largest first.
  std::vector<HoleOrigin> origins(const Replayer& replay, PoolIndex pool, const Heap& heap) const;

 private:
  struct Death {
    Address end;
    std::int64_t event;
    std::optional<std::int64_t> step;
    /// Numbers in the linker's labels.
    std::uint32_t site;
    std::uint32_t role;
    /// Numbers in `texts_`.
    std::uint32_t phase;
    std::uint32_t cause;
    std::uint32_t death_site;
    std::string name;
  };
  using Deaths = std::map<Address, Death>;

  void record(const Replayer& replay, Handle buffer, std::string_view cause, std::string_view site);

  std::map<PoolIndex, Deaths> deaths_;
  StringTable texts_;
};

}  // namespace hbmsim
