#pragma once

#include <string>

#include "study/sweep.h"

namespace hbmsim {

/// The one sentence that answers "which batch sizes fit?".
std::string sweep_verdict(const SweepResult& result);

/// Unless `every_row`, a long table shows only its ends, the rows round each change, and a few
/// between.
std::string sweep_text(const SweepResult& result, bool every_row);

}  // namespace hbmsim
