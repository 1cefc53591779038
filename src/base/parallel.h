#pragma once

#include <cstddef>
#include <functional>

namespace hbmsim {

/// How many cores this process may run on.
std::size_t core_count();

/// Calls `task(i)` for each i below `count`, on all cores. If tasks throw, the exception of the
/// lowest i is thrown here, so that the error does not depend on timing.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace hbmsim
