#include "cli/model_options.h"

#include "base/text.h"

namespace hbmsim {

std::vector<Option> with_model_options(std::vector<Option> own) {
  own.push_back({.name = "--temp",
                 .value = "PROGRAM=BATCH:SIZE,...",
                 .help = "Measured temp sizes; a SIZE may be a pasted error message, the text of "
                         "memory_analysis(), or a file of either",
                 .repeats = true});
  own.push_back({.name = "--programs",
                 .value = "FILE",
                 .help = "Program sizes from an XLA dump or a log; BATCH:FILE says at which batch",
                 .repeats = true});
  for (const PlanOption& choice : plan_options()) {
    Option& option = own.emplace_back(Option{"--" + std::string(choice.name),
                                             std::string(choice.value), std::string(choice.help)});
    if (!contains(choice.value, "|")) continue;
    for (const std::string_view word : split(choice.value, '|'))
      option.suggestions.emplace_back(word);
  }
  return own;
}

TextPairs plan_choices_from(const Arguments& arguments) {
  TextPairs choices;
  for (const PlanOption& choice : plan_options()) {
    if (const auto text = arguments.text("--" + std::string(choice.name))) {
      choices.emplace_back(choice.name, *text);
    }
  }
  return choices;
}

std::vector<TempCurve> temp_curves_from(const Arguments& arguments) {
  std::vector<TempCurve> curves;
  const auto add = [&](std::string_view option, auto read) {
    for (const std::string& text : arguments.all(option)) {
      try {
        for (TempCurve& curve : read(text)) curves.push_back(std::move(curve));
      } catch (const InputError& error) {
        throw error.at(option);
      }
    }
  };
  add("--programs", read_temp_curves);
  add("--temp", parse_temp_curves);
  return curves;
}

}  // namespace hbmsim
