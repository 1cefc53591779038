#pragma once

#include <memory>

#include "io/input.h"
#include "trace/source.h"

namespace hbmsim {

bool is_chrome_trace(const Input& input);
std::unique_ptr<TraceSource> open_chrome_trace(const Input& input);

}  // namespace hbmsim
