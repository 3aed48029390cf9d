// What a launcher's variables say of the job: torchrun's, Open MPI's, MPICH's or Slurm's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "wick/dist/store/store.h"

namespace wick::dist {

inline constexpr int64_t max_ranks = 65536;

struct JobEnvironment {
  int64_t rank = 0;
  int64_t size = 1;
  /// Not every launcher tells these.
  std::optional<int64_t> local_rank{};
  std::optional<int64_t> local_size{};
  Endpoint store{};
  /// Where this process must listen, if it is the one to serve the store.
  std::optional<Endpoint> listener{};
};

/// It returns nothing for a lone process or a job of one rank, and touches no network.
std::optional<JobEnvironment> read_job_environment();

/// The first host, such as "gpu07" of Slurm's "gpu[07-09,12],login1", or nothing if the list is malformed.
std::optional<std::string> first_host(std::string_view node_list);

}  // namespace wick::dist
