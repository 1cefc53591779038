#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "alloc/policies.h"
#include "device/profile.h"
#include "trace/header.h"

namespace hbmsim {

/// The arena of a pool without a limit. Nothing real comes near it, and sums in it cannot overflow.
constexpr Bytes kUnlimited = Bytes{1} << 62;

/// What the user asked for. It beats what the trace says.
struct Overrides {
  std::optional<DeviceProfile> device{};
  std::optional<Bytes> capacity{};
  std::optional<Bytes> granule{};
  std::optional<bool> recovery{};
  const Policy* policy = nullptr;
  /// Replay this pool alone.
  std::optional<std::string> only_pool{};
  /// Capacities for single pools, which beat all the above.
  std::map<std::string, Bytes, std::less<>> pool_capacities{};
  /// Lifts every limit, the host's too, to measure what the trace needs.
  bool unlimited = false;
};

struct PoolSettings {
  std::string name;
  /// Empty if no device was named.
  std::string device;
  std::string evidence;
  /// Rounded down to the granule. Nothing if there is no limit.
  std::optional<Bytes> capacity;
  Bytes granule = kDefaultGranule;
  Bytes min_tile = kDefaultMinTile;
  bool recovery = false;
  /// Null for the host, which has a total and no addresses.
  const Policy* policy = nullptr;
  /// The policy that made the trace's addresses and depths, and the top of memory as it saw it.
  const Policy* recorded_policy = nullptr;
  std::optional<Bytes> recorded_top;
  std::optional<Bytes> recorded_capacity;
  Bytes recorded_granule = kDefaultGranule;
  /// False if `only_pool` names another.
  bool selected = true;

  bool is_host() const { return policy == nullptr; }
  /// Whether residents and regions go where the trace says. A GPU allocator's layout, gaps and
  /// all, says nothing about where another would have put things.
  bool inherits_layout() const {
    return !is_host() && (policy == recorded_policy || !recorded_policy->has_regions);
  }
  Bytes arena_size() const { return capacity.value_or(round_down(kUnlimited, granule)); }
};

/// A single option beats `--device`, which beats the header's fields, which beat its device.
/// Throws InputError, without a place, if the header names an unknown device or policy.
PoolSettings resolve_settings(const Header& header, const Overrides& overrides,
                              std::string_view pool);

/// Devices first and by ordinal, then named allocators, then the host.
bool pool_precedes(std::string_view left, std::string_view right);

}  // namespace hbmsim
