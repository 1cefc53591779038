#pragma once

#include <memory>

#include "io/input.h"
#include "trace/source.h"

namespace hbmsim {

bool is_memory_profile(const Input& input);
std::unique_ptr<TraceSource> open_memory_profile(const Input& input);

}  // namespace hbmsim
