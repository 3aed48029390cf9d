// `wick launch`: runs a command once for each rank of a job.
#include <wick/dist/launch.h>

#include <charconv>
#include <memory>

#include "subcommands.h"

namespace wick::cli {
namespace {

/// CLI11's own conversion reads 010 as octal.
void add_number(CLI::App& app, const std::string& names, int64_t& target, const std::string& help) {
  const auto store = [&target](const CLI::results_t& values) {
    const char* end = values[0].data() + values[0].size();
    const auto [stop, error] = std::from_chars(values[0].data(), end, target);
    return error == std::errc() && stop == end;
  };
  app.add_option(names, store, help + " (default: " + std::to_string(target) + ")")->type_name("N");
}

struct UsageWithCommand : CLI::Formatter {
  std::string make_usage(const CLI::App*, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] PROGRAM [ARGUMENTS...]\n";
  }
};

}  // namespace

void declare_launch(CLI::App& app, int& status) {
  const auto options = std::make_shared<dist::LaunchOptions>();
  add_number(app, "--nproc", options->nproc, "Ranks on this machine");
  add_number(app, "--nnodes", options->nnodes, "Machines in the job");
  add_number(app, "--node-rank", options->node_rank, "This machine's number, from 0");
  app.add_option("--master-addr", options->master_addr, "Name or address of machine 0, if there are several")
      ->type_name("HOST");
  add_number(app, "--master-port", options->master_port, "Its port");
  app.formatter(std::make_shared<UsageWithCommand>());
  // Everything from the program's name on is the program's, word for word.
  app.prefix_command();

  app.callback([&app, &status, options] {
    std::vector<std::string> command = app.remaining();
    if (!command.empty() && command[0] == "--") command.erase(command.begin());
    if (command.empty()) throw CLI::RequiredError("A program to run");
    if (command[0].starts_with('-')) throw CLI::ExtrasError({command[0]});
    status = dist::launch(command, *options);
  });
}

}  // namespace wick::cli
