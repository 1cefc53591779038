#pragma once

#include "trace/trace.h"

namespace hbmsim {

/// The start-up of dalle-mini on a v3 core, as reported in google/flax#1658.
Trace dalle_mini_checkpoint();

}  // namespace hbmsim
