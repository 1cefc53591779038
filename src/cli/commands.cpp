#include "cli/command.h"

namespace hbmsim {

// A command whose file is not in the build is left out.
Command replay_command();
[[gnu::weak]] Command search_command();
[[gnu::weak]] Command sweep_command();
[[gnu::weak]] Command compare_command();
[[gnu::weak]] Command explain_command();
[[gnu::weak]] Command record_command();
Command generate_command();
Command convert_command();
Command list_command();

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = [] {
    std::vector<Command> present;
    for (const auto make :
         {replay_command, search_command, sweep_command, compare_command, explain_command,
          record_command, generate_command, convert_command, list_command}) {
      if (make != nullptr) present.push_back(make());
    }
    return present;
  }();
  return commands;
}

}  // namespace hbmsim
