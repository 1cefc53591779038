#pragma once

#include <cstdint>
#include <vector>

#include "base/handle.h"

namespace hbmsim {

/// Finds live buffers by a hash of their id. It stores no keys, since the buffers have them, and
/// so allocates nothing for an entry. Open addressing, with no tombstones.
class IdTable {
 public:
  /// The slot whose handle `matches` accepts, or else the empty slot where it would go.
  template <typename Matches>
  std::size_t find(std::uint32_t hash, Matches matches) const {
    std::size_t at = hash & mask();
    while (slots_[at].handle != Handle::none &&
           (slots_[at].hash != hash || !matches(slots_[at].handle))) {
      at = (at + 1) & mask();
    }
    return at;
  }

  Handle operator[](std::size_t at) const { return slots_[at].handle; }

  void insert(std::size_t empty_slot, std::uint32_t hash, Handle handle) {
    slots_[empty_slot] = {hash, handle};
    if (++count_ * 4 <= slots_.size()) return;
    std::vector<Slot> old(slots_.size() * 2);
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.handle != Handle::none) slots_[find(slot.hash, [](Handle) { return false; })] = slot;
    }
  }

  void erase(std::size_t gap) {
    --count_;
    for (std::size_t at = (gap + 1) & mask(); slots_[at].handle != Handle::none;
         at = (at + 1) & mask()) {
      // An entry moves back if the gap is on the way from its home slot.
      if (((at - slots_[at].hash) & mask()) >= ((at - gap) & mask())) {
        slots_[gap] = slots_[at];
        gap = at;
      }
    }
    slots_[gap] = {};
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    Handle handle = Handle::none;
  };

  std::size_t mask() const { return slots_.size() - 1; }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::size_t count_ = 0;
};

}  // namespace hbmsim
