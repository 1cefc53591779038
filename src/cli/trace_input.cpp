#include "cli/trace_input.h"

#include "base/text.h"
#include "cli/shared_options.h"
#include "formats/formats.h"

namespace hbmsim {

std::vector<Option> with_trace_options(std::vector<Option> own) {
  own.insert(own.begin(), trace_argument());
  return with_device_options(std::move(own));
}

std::unique_ptr<TraceSource> open_trace_argument(const Arguments& /*arguments*/,
                                                 const std::string& path) {
  return open_trace(path);
}

std::string trace_arguments(const Arguments& arguments) {
  return shell_word(arguments.value("TRACE")) + device_arguments(arguments);
}

}  // namespace hbmsim
