// The one file that includes CLI11, which is slow to compile. It hands every value back as text.
#include "wick/base/argument_parser.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "wick/base/did_you_mean.h"

namespace wick::args {
namespace {

struct HelpFormatter : CLI::Formatter {
  explicit HelpFormatter(const Syntax& syntax) {
    column_width(36);
    for (const std::string& operand : syntax.operands) operands += " " + operand;
    if (syntax.rest == Rest::more_of_the_last) operands += "...";
    if (syntax.rest == Rest::arguments) operands += " [ARGUMENTS...]";
  }
  std::string make_usage(const CLI::App* /*app*/, std::string name) const override {
    return "Usage: " + name + " [OPTIONS]" + operands + "\n";
  }

  std::string operands;
};

}  // namespace

void Parser::refuse_value(const std::string& flag, const std::string& text, const std::string& wanted) {
  throw BadCommandLine(fmt::format("{}: got \"{}\", but wants {}", flag, text, wanted));
}

struct Parser::State {
  struct Variable {
    std::string name;
    const CLI::Option* option;
    Show show;
    Store store;
    bool is_switch = false;
    bool is_path = false;
    bool was_given = false;
  };

  State(Syntax given, std::span<const char* const> words)
      : syntax(std::move(given)), words(words), app(syntax.about, syntax.name) {}

  [[noreturn]] void refuse_flag(const std::string& word) const {
    std::vector<std::string> known;
    for (const Variable& variable : variables) known.push_back(variable.name);
    for (const auto& [option, names] : opposites) known.push_back(names.first);
    known.emplace_back("--help");
    const std::string flag = word.substr(0, word.find('='));
    throw BadCommandLine(fmt::format("there is no flag {}; {}", flag, did_you_mean(flag, known)));
  }

  /// The words that no flag took. CLI11's own operands would split a file's name that has brackets.
  std::vector<std::string> operands() const {
    std::vector<std::string> found;
    bool flags_are_over = false;
    for (const std::string& word : app.remaining()) {
      if (!flags_are_over && word == "--") {
        flags_are_over = true;
        continue;
      }
      if (!flags_are_over && word.size() > 1 && word.starts_with('-')) refuse_flag(word);
      found.push_back(word);
      if (syntax.rest == Rest::arguments) flags_are_over = true;
    }
    const size_t wanted = syntax.operands.size();
    if (found.size() < wanted)
      throw BadCommandLine(syntax.operands[found.size()] + " is missing; see --help");
    if (found.size() > wanted && syntax.rest == Rest::nothing)
      throw BadCommandLine(fmt::format("\"{}\" was not expected; see --help", found[wanted]));
    return found;
  }

  Variable& variable(const std::string& name) { return *std::ranges::find(variables, name, &Variable::name); }

  /// CLI11 would take the switches in the order in which they were added.
  void note_flags() {
    for (const CLI::Option* option : app.parse_order()) {
      const auto opposite = opposites.find(option);
      Variable& given = opposite != opposites.end()
                            ? variable(opposite->second.second)
                            : *std::ranges::find(variables, option, &Variable::option);
      given.was_given = true;
      if (given.is_switch) given.store(option->as<bool>() == (opposite == opposites.end()) ? "on" : "off");
    }
  }

  Syntax syntax;
  std::span<const char* const> words;
  CLI::App app;
  std::vector<Variable> variables;
  /// The name of each, and that of the switch that it undoes.
  std::map<const CLI::Option*, std::pair<std::string, std::string>> opposites;
};

Parser::Parser(Syntax syntax, std::span<const char* const> words)
    : state_(std::make_unique<State>(std::move(syntax), words)) {
  CLI::App& app = state_->app;
  // The last value wins, as in Python's argparse, so that a script can append flags to a command.
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.formatter(std::make_shared<HelpFormatter>(state_->syntax));
  app.allow_extras();
  app.prefix_command(state_->syntax.rest == Rest::arguments);
}

Parser::~Parser() = default;

void Parser::add_switch(const std::string& name, const std::string& help, bool& target, bool given) {
  state_->variables.push_back(
      {.name = name,
       .option = state_->app.add_flag_callback(
           name, [] {}, help),
       .show = [&target, given] { return target == given ? "on" : "off"; },
       .store = [&target, given](const std::string& text) { target = (text == "on") == given; },
       .is_switch = true});
}

void Parser::add_opposite(const std::string& name, const std::string& help, const std::string& other) {
  state_->opposites[state_->app.add_flag_callback(name, [] {}, help)] = {name, other};
}

void Parser::add_path(const std::string& name, const std::string& kind, const std::string& help,
                      std::filesystem::path& target) {
  add(
      name, kind, help, [&target] { return target.string(); },
      [=, &target](const std::string& text) {
        if (text.empty()) throw BadCommandLine(name + ": got nothing, but wants a path");
        target = text;
      });
  state_->variables.back().is_path = true;
}

void Parser::add_text(const std::string& name, const std::string& help, std::string& target,
                      const std::string& kind) {
  add(name, kind, help, [&target] { return target; }, [&target](const std::string& text) { target = text; });
}

void Parser::limit_to(const std::string& name, const std::vector<std::string>& choices) {
  std::string listed;
  for (const std::string& choice : choices) listed += (listed.empty() ? "" : "|") + choice;
  state_->app.get_option(name)->type_name(listed)->each([=](const std::string& text) {
    if (std::ranges::find(choices, text) == choices.end()) refuse_value(name, text, listed);
  });
}

void Parser::hide(const std::string& name) { state_->app.get_option(name)->group(""); }

std::vector<std::string> Parser::parse() {
  try {
    state_->app.parse(static_cast<int>(state_->words.size()), state_->words.data());
    state_->note_flags();
  } catch (const CLI::CallForHelp&) {
    std::string help = state_->app.help();
    help.resize(help.find_last_not_of('\n') + 1);
    const std::string& example = state_->syntax.example;
    throw HelpWanted(help + (example.empty() ? "" : "\n\nExample:\n  " + example) + "\n");
  } catch (const CLI::ParseError& error) {
    throw BadCommandLine(fmt::format("{}; see --help", error.what()));
  }
  return state_->operands();
}

bool Parser::was_given(const std::string& name) const { return state_->variable(name).was_given; }

bool Parser::is_path(const std::string& name) const { return state_->variable(name).is_path; }

void Parser::set(const std::string& name, const std::string& value) { state_->variable(name).store(value); }

std::vector<std::pair<std::string, std::string>> Parser::settings() const {
  std::vector<std::pair<std::string, std::string>> all;
  for (const State::Variable& variable : state_->variables) all.emplace_back(variable.name, variable.show());
  return all;
}

void Parser::add(const std::string& name, const std::string& kind, const std::string& help, const Show& show,
                 const Store& store) {
  const std::string shown_default = show();
  const auto callback = [store](const CLI::results_t& values) {
    store(values.back());
    return true;
  };
  const std::string text =
      shown_default.empty() ? help : fmt::format("{} (default: {})", help, shown_default);
  state_->variables.push_back(
      {name, state_->app.add_option(name, callback, text)->type_name(kind), show, store});
}

}  // namespace wick::args
