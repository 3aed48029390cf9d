// The `wick` tool. It exits with 2 for a bad command line, and with 1 for any other error of its own.
#include <iomanip>
#include <iostream>
#include <string_view>

#include "subcommands.h"

namespace {

struct Subcommand {
  const char* name;
  const char* about;
  void (*declare)(CLI::App&, int&);
};

constexpr Subcommand subcommands[] = {
    {"launch", "Runs a program once for each rank of a job", wick::cli::declare_launch},
};

void print_help(std::ostream& out) {
  out << "Usage: wick SUBCOMMAND [--help] ...\n\n";
  for (const Subcommand& subcommand : subcommands)
    out << "  " << std::left << std::setw(10) << subcommand.name << subcommand.about << '\n';
}

/// Each is parsed as a program of its own, since CLI11 hands the words after a subcommand's `--` to its
/// parent.
int run(const Subcommand& subcommand, int argc, char** argv) {
  CLI::App app(subcommand.about, std::string("wick ") + subcommand.name);
  int status = 0;
  subcommand.declare(app, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    std::cerr << app.get_name() << ": " << error.what() << "; see --help\n";
    return 2;
  }
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  try {
    for (const Subcommand& subcommand : subcommands) {
      if (name == subcommand.name) return run(subcommand, argc - 1, argv + 1);
    }
  } catch (const std::exception& error) {
    std::cerr << "wick: " << error.what() << '\n';
    return 1;
  }
  const bool wants_help = name == "--help" || name == "-h";
  if (!wants_help && !name.empty()) std::cerr << "wick: there is no subcommand \"" << name << "\"\n";
  print_help(wants_help ? std::cout : std::cerr);
  return wants_help ? 0 : 2;
}
