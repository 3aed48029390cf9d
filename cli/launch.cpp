// `wick launch`: runs a command once for each rank of a job.
#include "wick/dist/launch.h"

#include "wick/cli/subcommands.h"

namespace wick::cli {

int launch(args::Parser& parser) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  dist::LaunchOptions options;
  parser.add_number<int64_t>("--nproc", "Ranks on this machine", options.nproc, 1, most);
  parser.add_number<int64_t>("--nnodes", "Machines in the job", options.nnodes, 1, most);
  parser.add_number<int64_t>("--node-rank", "This machine's number, from 0", options.node_rank, 0, most);
  parser.add_text("--master-addr", "Name or address of machine 0, if there are several", options.master_addr,
                  "HOST");
  parser.add_number<int64_t>("--master-port", "Its port", options.master_port, 1, 65535);
  const std::vector<std::string> command = parser.parse();
  return dist::launch(command, options);
}

}  // namespace wick::cli
