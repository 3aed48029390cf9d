#include "wick/dist/rendezvous/environment.h"

#include <sys/socket.h>
#include <unistd.h>

#include <functional>

#include "wick/base/numbers.h"
#include "wick/base/text.h"
#include "wick/dist/launch.h"
#include "wick/dist/store/socket.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

constexpr std::string_view op = "dist::init";
constexpr int64_t max_id = UINT32_MAX;

/// An empty variable counts as unset.
bool is_set(const char* name) { return !io::environment(name).empty(); }

std::optional<int64_t> number(const char* name, int64_t low, int64_t high) {
  if (!is_set(name)) return std::nullopt;
  const auto value = parse_number(io::environment(name));
  if (!value || *value < low || *value > high)
    fail(op, "{} is \"{}\", but must be a whole number from {} to {}", name, io::environment(name), low,
         high);
  return value;
}

enum class Launcher : uint8_t { torchrun, mpirun, srun };

/// The names of one launcher's variables. It lacks those that are empty.
struct Variables {
  Launcher launcher;
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

/// Whether a user started this program by hand, in the shell of `srun --pty`. SLURM_PTY_PORT alone does not
/// tell, since the tasks of an srun that is started there inherit it.
bool is_in_slurm_shell() {
  if (!is_set("SLURM_PTY_PORT") || number("SLURM_PROCID", 0, max_ranks - 1) > 0) return false;
  const auto task = static_cast<pid_t>(number("SLURM_TASK_PID", 1, INT32_MAX).value_or(-1));
  const pid_t session = getsid(task);
  // In a container the task may be out of sight.
  if (session < 0) return isatty(STDIN_FILENO) != 0 || isatty(STDERR_FILENO) != 0;
  // Only the task that got the terminal leads a session, and only an interactive shell gives each of its
  // commands a process group.
  return session == task && getpgrp() != task;
}

bool is_slurm_step() {
  // The batch script and salloc's shell have no step, or one with a reserved number.
  constexpr int64_t first_reserved_step = 0xFFFFFFF0;
  const auto step = number("SLURM_STEP_ID", -max_id, max_id);
  return step && *step >= 0 && *step < first_reserved_step && !is_in_slurm_shell();
}

/// Launchers nest, as with srun round torchrun, so the one that is usually innermost comes first.
std::optional<Variables> find_launcher() {
  const Variables torchrun{Launcher::torchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"};
  const Variables open_mpi{Launcher::mpirun, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                           "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"};
  const Variables mpich{Launcher::mpirun, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
  const char* tasks = is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  const Variables slurm{Launcher::srun, "SLURM_PROCID", tasks, "SLURM_LOCALID", ""};

  if (is_set(torchrun.rank)) return torchrun;
  if (is_set(open_mpi.rank)) return open_mpi;
  // srun may set PMI's variables too, but never this one of MPICH's own.
  if (is_set(mpich.rank) && is_set(mpich.local_size)) return mpich;
  if (is_slurm_step()) return slurm;
  for (const Variables& variables : {mpich, open_mpi, torchrun}) {
    if (is_set(variables.rank) || number(variables.size, 1, max_ranks) > 1) return variables;
  }
  return std::nullopt;
}

void check_below(const char* name, std::optional<int64_t> value, const char* limit_name,
                 std::optional<int64_t> limit) {
  if (value && limit && *value >= *limit)
    fail(op, "{} is {}, but must be less than {}, which is {}", name, *value, limit_name, *limit);
}

JobEnvironment read_ranks(const Variables& names) {
  const auto rank = number(names.rank, 0, max_ranks - 1);
  const auto size = number(names.size, 1, max_ranks);
  if (!rank || !size) {
    fail(op, "{} is not set; a job needs both {} and {}, and a lone process neither",
         rank ? names.size : names.rank, names.rank, names.size);
  }
  JobEnvironment job{*rank, *size, number(names.local_rank, 0, max_ranks - 1),
                     number(names.local_size, 1, max_ranks)};
  check_below(names.rank, rank, names.size, size);
  check_below(names.local_rank, job.local_rank, names.size, size);
  check_below(names.local_rank, job.local_rank, names.local_size, job.local_size);
  if (job.local_size > job.size)
    fail(op, "{} is {}, but {} is only {}", names.local_size, *job.local_size, names.size, job.size);
  if (const auto told = number("WORLD_SIZE", 1, max_ranks); told && told != size)
    fail(op, "WORLD_SIZE is {}, but {} is {}; unset WORLD_SIZE", *told, names.size, job.size);
  return job;
}

/// Text that is the same in the ranks of one mpirun on this machine, and differs from any other's.
std::string mpirun_identity() {
  std::string pmix = io::environment("PMIX_NAMESPACE") + io::environment("PMIX_SERVER_TMPDIR") +
                     io::environment("PMIX_SERVER_URI2");
  if (!pmix.empty()) return pmix;
  // MPICH's proxy made this socket, and is found through it even from inside a script.
  ucred proxy{};
  socklen_t size = sizeof(proxy);
  const auto socket = static_cast<int>(number("PMI_FD", 0, INT32_MAX).value_or(-1));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0 || proxy.pid == 0)
    fail(op, "mpirun's variables do not tell this job from others; set MASTER_PORT to a free port");
  return std::to_string(proxy.pid);
}

/// A name takes no port from anyone, and goes away with its process.
Endpoint private_socket(Launcher launcher) {
  const std::string job = launcher == Launcher::srun
                              ? io::environment("SLURM_JOB_ID") + "." + io::environment("SLURM_STEP_ID")
                              : mpirun_identity();
  return {fmt::format("@wick-{}-{:x}", getuid(), std::hash<std::string>()(job))};
}

/// A port below torchrun's and those that the kernel hands out. Neighbouring jobs and steps get different
/// ones.
int64_t slurm_port() {
  const auto job = number("SLURM_JOB_ID", 0, max_id);
  if (!job) fail(op, "SLURM_JOB_ID is not set; set MASTER_PORT to a port that is free on rank 0's machine");
  return 10000 + (*job * 101 + *number("SLURM_STEP_ID", 0, max_id)) % 19000;
}

std::string master_host(Launcher launcher) {
  std::string host = io::environment("MASTER_ADDR");
  if (host.starts_with('[') && host.ends_with(']')) return host.substr(1, host.size() - 2);
  if (!host.empty()) return host;
  if (launcher != Launcher::srun || !is_set("SLURM_STEP_NODELIST")) {
    fail(op, "MASTER_ADDR is not set; set it to the name of rank 0's machine{}",
         launcher == Launcher::mpirun ? ", with Open MPI's `-x MASTER_ADDR=name` or MPICH's `-genv`" : "");
  }
  const auto first = first_host(io::environment("SLURM_STEP_NODELIST"));
  if (!first) {
    fail(op, "SLURM_STEP_NODELIST is \"{}\", which is no list of hosts; set MASTER_ADDR to rank 0's machine",
         io::environment("SLURM_STEP_NODELIST"));
  }
  return *first;
}

void locate_store(Launcher launcher, JobEnvironment& job) {
  const bool is_served =
      launcher == Launcher::torchrun && io::environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  const bool is_local = job.local_size == job.size ||
                        (launcher == Launcher::srun && number("SLURM_STEP_NUM_NODES", 1, max_ranks) == 1);
  auto port = number("MASTER_PORT", 1, UINT16_MAX);
  if (!port && launcher == Launcher::torchrun)
    fail(op, "MASTER_PORT is not set; set it to a port that is free on rank 0's machine");

  if (!port && is_local) {
    job.store = private_socket(launcher);
  } else {
    // In a local job even torchrun's store is reached by loopback, so that the ranks listen nowhere else.
    job.store.host =
        is_local && !is_loopback(io::environment("MASTER_ADDR")) ? loopback : master_host(launcher);
    if (!port) port = launcher == Launcher::srun ? slurm_port() : LaunchOptions().master_port;
    job.store.port = static_cast<int>(*port);
  }
  if (job.rank != 0 || is_served) return;
  job.listener = is_local || is_loopback(job.store.host) ? job.store : Endpoint{"", job.store.port};
}

}  // namespace

std::optional<JobEnvironment> read_job_environment() {
  const auto variables = find_launcher();
  if (!variables) return std::nullopt;
  JobEnvironment job = read_ranks(*variables);
  if (job.size == 1) return std::nullopt;
  locate_store(variables->launcher, job);
  return job;
}

std::optional<std::string> first_host(std::string_view node_list) {
  std::string host;
  while (!node_list.empty() && node_list.front() != ',') {
    if (node_list.front() == ']') return std::nullopt;
    if (node_list.front() != '[') {
      host += node_list.front();
      node_list.remove_prefix(1);
      continue;
    }
    const size_t close = node_list.find(']');
    const size_t digits_end = node_list.find_first_not_of("0123456789", 1);
    if (close == std::string_view::npos || digits_end == 1 || digits_end != node_list.find_first_of("-,]"))
      return std::nullopt;
    host += node_list.substr(1, digits_end - 1);
    node_list.remove_prefix(close + 1);
  }
  if (host.empty()) return std::nullopt;
  return host;
}

}  // namespace wick::dist
