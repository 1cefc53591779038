#include "cli/page_options.h"

#include <utility>

#include "cli/shared_options.h"
#include "cli/trace_input.h"
#include "trace/redaction.h"

namespace hbmsim {

std::vector<Option> with_page_options(std::vector<Option> own) {
  own.push_back({"--html", "FILE", "Write one page to explore and share, which works offline"});
  own.push_back({"--redact", "", "Put numbered stand-ins in place of all names and paths"});
  return own;
}

std::vector<Option> with_map_options(std::vector<Option> own) {
  own.push_back({"--svg", "FILE", "Write the map of memory as a picture, for a bug report"});
  return with_page_options(std::move(own));
}

std::unique_ptr<TraceSource> redact_if_asked(const Arguments& arguments,
                                             std::unique_ptr<TraceSource> source,
                                             Overrides& overrides, const std::string& name) {
  if (!arguments.has("--redact")) return source;
  if (overrides.device && !find_builtin_device(arguments.value("--device"))) {
    overrides.device->name = "custom";
    overrides.device->evidence.clear();
  }
  return redact_trace(std::move(source), name, overrides.only_pool);
}

std::string shareable_trace_arguments(const Arguments& arguments) {
  return arguments.has("--redact") ? "TRACE" : trace_arguments(arguments);
}

PageFiles::PageFiles(const Arguments& arguments) {
  for (const char* own : {"--html", "--svg"}) {
    for (const std::string_view other : {"--html", "--output", "--timeline", "--csv", "--order"}) {
      if (other != own && arguments.has(own) && arguments.text(own) == arguments.text(other)) {
        throw InputError(own, "names the same file as " + std::string(other));
      }
    }
  }
  html_ = output_from(arguments, "--html");
  svg_ = output_from(arguments, "--svg");
}

void PageFiles::write(SharedPage page, const TextPage& report) {
  page.report = report.str();
  if (html_) html_->write(html_of(page));
  if (svg_) svg_->write(svg_of(page));
  if (html_) html_->commit();
  if (svg_) svg_->commit();
}

}  // namespace hbmsim
