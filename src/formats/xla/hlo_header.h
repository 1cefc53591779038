#pragma once

#include "formats/program_sizes.h"
#include "io/input.h"

namespace hbmsim {

bool is_hlo_module(const Input& input);

/// The arguments, outputs and donation of the `HloModule` line. It gives no temp.
ProgramSize size_in_hlo_header(const Input& input);

}  // namespace hbmsim
