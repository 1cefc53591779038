#pragma once

#include <cstdint>
#include <string>

#include "io/output_file.h"
#include "trace/source.h"

namespace hbmsim {

/// Each appends one line, with its newline.
void append_header_line(std::string& out, const Header& header);
void append_event_line(std::string& out, const Event& event);

/// Checks every event and writes it, but does not commit. Returns how many there were.
std::int64_t write_native_trace(const TraceSource& source, OutputFile& file);

}  // namespace hbmsim
