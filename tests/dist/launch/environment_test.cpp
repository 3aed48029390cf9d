#include "wick/dist/rendezvous/environment.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <set>
#include <sstream>

#include "tests/dist/launch/support.h"
#include "tests/support/expect.h"

namespace wick::dist {
namespace {

/// With no variables but these, which spaces part. The last of a name counts.
std::optional<JobEnvironment> read_with(const std::string& variables) {
  std::istringstream words(variables);
  std::vector<std::string> entries{std::istream_iterator<std::string>(words), {}};
  std::vector<char*> pointers(entries.size() + 1);
  std::transform(entries.rbegin(), entries.rend(), pointers.begin(),
                 [](auto& entry) { return entry.data(); });
  const std::unique_ptr<char*, void (*)(char**)> restore(environ, [](char** before) { environ = before; });
  environ = pointers.data();
  return read_job_environment();
}

std::string job_of(const std::string& variables) {
  const auto job = read_with(variables);
  if (!job) return "alone";
  const auto show = [](const Endpoint& place) {
    return place.host.starts_with('@') ? "@" : to_string(place);
  };
  return fmt::format("{}/{} local {}/{} store {}{}", job->rank, job->size, job->local_rank.value_or(-1),
                     job->local_size.value_or(-1), show(job->store),
                     job->listener ? " serves " + show(*job->listener) : "");
}

const std::string torchrun =
    "RANK=0 WORLD_SIZE=4 LOCAL_RANK=0 LOCAL_WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=5 ";
const std::string open_mpi =
    "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
    "PMIX_NAMESPACE=7 ";
const std::string mpich = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 ";
const std::string sbatch =
    "SLURM_JOB_ID=12 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8 SLURM_JOB_NODELIST=n[1-4] ";
const std::string srun =
    sbatch + "SLURM_STEP_ID=3 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=n[03-04] ";

TEST(JobEnvironment, KnowsALoneProcess) {
  for (const std::string& variables :
       {std::string(), std::string("RANK= WORLD_SIZE="), std::string("WORLD_SIZE=1 MASTER_ADDR=a"),
        std::string("RANK=0 WORLD_SIZE=1"), sbatch, sbatch + "SLURM_STEP_ID=4294967290",
        sbatch + "SLURM_STEP_ID=-5", srun + "SLURM_STEP_NUM_TASKS=1"})
    EXPECT_EQ(job_of(variables), "alone") << variables;
}

TEST(JobEnvironment, ReadsTorchruns) {
  EXPECT_EQ(job_of(torchrun), "0/4 local 0/2 store a:5 serves port 5");
  EXPECT_EQ(job_of(torchrun + "TORCHELASTIC_USE_AGENT_STORE=False"), job_of(torchrun));
  EXPECT_EQ(job_of(torchrun + "TORCHELASTIC_USE_AGENT_STORE=True"), "0/4 local 0/2 store a:5");
  EXPECT_EQ(job_of(torchrun + "RANK=3 LOCAL_RANK=1 MASTER_ADDR=[fd00::1]"),
            "3/4 local 1/2 store [fd00::1]:5");
  EXPECT_EQ(job_of(torchrun + "WORLD_SIZE=2"), "0/2 local 0/2 store 127.0.0.1:5 serves 127.0.0.1:5");
  EXPECT_EQ(job_of("RANK=0 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=5"),
            "0/2 local -1/-1 store localhost:5 serves localhost:5");
}

TEST(JobEnvironment, ReadsMpiruns) {
  EXPECT_EQ(job_of(open_mpi), "0/2 local 0/2 store @ serves @");
  EXPECT_EQ(job_of(open_mpi + "MASTER_PORT=5"), "0/2 local 0/2 store 127.0.0.1:5 serves 127.0.0.1:5");
  EXPECT_EQ(job_of(open_mpi + "OMPI_COMM_WORLD_SIZE=4 MASTER_ADDR=a"),
            "0/4 local 0/2 store a:29500 serves port 29500");
  EXPECT_EQ(job_of(mpich + "MASTER_ADDR=a MASTER_PORT=5"), "3/4 local 1/2 store a:5");
  EXPECT_EQ(read_with(open_mpi)->store.host, read_with(open_mpi + "OMPI_COMM_WORLD_RANK=1")->store.host);
  EXPECT_NE(read_with(open_mpi)->store.host, read_with(open_mpi + "PMIX_NAMESPACE=8")->store.host);

  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  const io::Descriptor proxy(ends[0]), rank(ends[1]);
  EXPECT_EQ(job_of(mpich + fmt::format("MPI_LOCALNRANKS=4 PMI_FD={}", rank.get())), "3/4 local 1/4 store @");
}

TEST(JobEnvironment, ReadsSruns) {
  EXPECT_EQ(job_of(srun), "0/4 local 0/-1 store n03:11215 serves port 11215");
  EXPECT_EQ(job_of(srun + "MASTER_ADDR=a MASTER_PORT=5 SLURM_PROCID=3"), "3/4 local 0/-1 store a:5");
  EXPECT_EQ(job_of(srun + "SLURM_STEP_NUM_NODES=1"), "0/4 local 0/-1 store @ serves @");
  std::set<int> ports;
  for (int job = 0; job < 30; ++job) {
    for (int step = 0; step < 30; ++step)
      ports.insert(read_with(srun + fmt::format("SLURM_JOB_ID={} SLURM_STEP_ID={}", 67108800 + job, step))
                       ->store.port);
  }
  EXPECT_EQ(ports.size(), 900);
  EXPECT_GE(*ports.begin(), 10000);
  EXPECT_LT(*ports.rbegin(), 29000);
}

TEST(JobEnvironment, TakesTheInnermostLauncher) {
  EXPECT_EQ(job_of(srun + open_mpi + torchrun), job_of(torchrun));
  EXPECT_EQ(job_of(srun + open_mpi), job_of(open_mpi));
  EXPECT_EQ(job_of(srun + mpich + "MASTER_ADDR=a"), job_of(mpich + "MASTER_ADDR=a"));
  EXPECT_EQ(job_of(srun + "PMI_RANK=0 PMI_SIZE=4 WORLD_SIZE=4"), job_of(srun));
}

TEST(JobEnvironment, NamesTheVariableAtFault) {
  const std::pair<std::string, const char*> cases[] = {
      {"RANK=0", "WORLD_SIZE is not set"},
      {"WORLD_SIZE=2", "RANK is not set"},
      {"OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK is not set"},
      {torchrun + "RANK=1x", "RANK is \"1x\", but must be a whole number from 0 to 65535"},
      {torchrun + "RANK=-1", "RANK is \"-1\""},
      {torchrun + "WORLD_SIZE=0", "WORLD_SIZE is \"0\""},
      {torchrun + "WORLD_SIZE=99999999999999999999", "from 1 to 65536"},
      {torchrun + "RANK=4", "RANK is 4, but must be less than WORLD_SIZE, which is 4"},
      {torchrun + "LOCAL_RANK=2", "less than LOCAL_WORLD_SIZE"},
      {torchrun + "LOCAL_WORLD_SIZE=5", "LOCAL_WORLD_SIZE is 5, but WORLD_SIZE is only 4"},
      {torchrun + "MASTER_PORT=65536", "MASTER_PORT is \"65536\""},
      {torchrun + "MASTER_PORT=", "MASTER_PORT is not set"},
      {torchrun + "MASTER_ADDR=", "MASTER_ADDR is not set"},
      {open_mpi + "OMPI_COMM_WORLD_SIZE=4", "-x MASTER_ADDR"},
      {mpich + "MPI_LOCALNRANKS=4", "set MASTER_PORT"},
      {srun + "WORLD_SIZE=8", "WORLD_SIZE is 8, but SLURM_STEP_NUM_TASKS is 4"},
      {srun + "SLURM_STEP_NODELIST=n[", "no list of hosts; set MASTER_ADDR"},
      {srun + "SLURM_JOB_ID=", "set MASTER_PORT"},
  };
  for (const auto& one : cases) test::expect_error([&] { read_with(one.first); }, one.second);
}

TEST(JobEnvironment, FindsTheFirstOfSlurmsHosts) {
  EXPECT_EQ(first_host("solo"), "solo");
  EXPECT_EQ(first_host("a-1,b[1-2]"), "a-1");
  EXPECT_EQ(first_host("gpu[007-009,012],login"), "gpu007");
  EXPECT_EQ(first_host("gpu[9,11-12]"), "gpu9");
  EXPECT_EQ(first_host("rack[2-3]-blade[08-10].ib,x"), "rack2-blade08.ib");
  for (const char* list : {"", ",a", "a[", "a[]", "a[1", "a]", "a[x]", "a[1x]", "a[[1]]", "a[-1]"})
    EXPECT_EQ(first_host(list), std::nullopt) << list;
}

}  // namespace
}  // namespace wick::dist
