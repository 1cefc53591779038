#include "formats/unreadable.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace hbmsim {

void refuse_lfs_pointer(const Input& input) {
  if (input.text_head().starts_with("version https://git-lfs")) {
    throw InputError(input.name(),
                     "this is a Git LFS pointer, not the file itself; run `git lfs pull` first");
  }
}

void refuse_unreadable(const Input& input) {
  refuse_lfs_pointer(input);
  const std::string_view text = trim(input.text_head());
  if (text.empty()) {
    // Reading on reports gzip data that is cut short or inflates past the limits.
    input.bytes()->skip(input.head().size() < 64 * kKiB ? kMiB : 2 * kInflationGrace);
    throw InputError(input.name(), "the file is empty, or starts with nothing but blank space");
  }
  if (input.head().starts_with("\x0A\xEF\xBF\xBD")) {
    throw InputError(byte_place(input.name(), 1),
                     "this xplane is damaged: a conversion to UTF-8 text replaced many of its "
                     "bytes, and that cannot be undone. Copy the original again, as binary");
  }
  if (text.starts_with('{') && contains(text.substr(0, text.find('\n')), "\"op\"")) {
    throw InputError(line_place(input.name(), 1),
                     "the header is missing: a trace starts with the line {\"hbmsim_trace\":1}");
  }
  if (contains(text, "\"traceEvents\"")) {
    throw InputError(input.name(),
                     fmt::format("this is a Chrome trace, which has no TPU memory events; the "
                                 "*.xplane.pb beside it may. {}",
                                 kHowToCapture));
  }
  throw InputError(line_place(input.name(), 1),
                   fmt::format("this is not a trace in any format of `hbmsim list formats`: it "
                               "starts with {}",
                               quote(text.substr(0, std::min<std::size_t>(text.find('\n'), 40)))));
}

}  // namespace hbmsim
