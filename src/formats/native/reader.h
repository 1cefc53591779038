#pragma once

#include <memory>

#include "io/input.h"
#include "trace/source.h"

namespace hbmsim {

bool is_native_trace(const Input& input);
std::unique_ptr<TraceSource> open_native_trace(const Input& input);

}  // namespace hbmsim
