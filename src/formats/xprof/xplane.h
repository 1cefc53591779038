#pragma once

#include <memory>
#include <string>

#include "io/input.h"
#include "trace/source.h"

namespace hbmsim {

bool is_xplane(const Input& input);
std::unique_ptr<TraceSource> open_xplane(const Input& input);

/// Opens the newest capture under a folder, with the file of each of its hosts.
std::unique_ptr<TraceSource> open_profile_folder(const std::string& path);

}  // namespace hbmsim
