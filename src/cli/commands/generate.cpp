#include "base/text.h"
#include "cli/trace_output.h"
#include "workload/dalle_incident.h"

namespace hbmsim {
namespace {

ExitStatus run_generate(const Arguments& arguments) {
  const std::string model = arguments.value("MODEL");
  if (model != "dalle-mini") throw InputError(unknown_choice("model", model, {"dalle-mini"}));
  OutputFile file(arguments.value("--output"));
  save_trace(dalle_mini_checkpoint(), file);
  return ExitStatus::answered;
}

}  // namespace

Command generate_command() {
  return {"generate",
          "What would this model's run look like?",
          "Writes the trace of a model's run.",
          {"hbmsim generate dalle-mini -o run.jsonl"},
          {{.name = "MODEL",
            .value = "MODEL",
            .help = "A model of `hbmsim list models`",
            .required = true},
           trace_output_option(true, "The trace to write")},
          run_generate};
}

}  // namespace hbmsim
