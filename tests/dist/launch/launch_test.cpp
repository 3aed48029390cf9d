#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

#include "tests/dist/launch/support.h"
#include "tests/support/files.h"
#include "wick/dist/launcher/local_job.h"
#include "wick/dist/rendezvous/topology.h"

namespace wick::dist {
namespace {

using test::ample;
using test::comes_true;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

/// A line of shell, running in a folder of its own. Its process is that of the line's first command.
class Line {
 public:
  explicit Line(const std::string& line)
      : process_({{"/bin/sh", "-c", "cd \"$0\" && exec >>out 2>>errors && exec " + line, folder_.path()},
                  {{"WICK", WICK_TOOL}, {"PROBE", WICK_PROBE}}}) {}

  const Process& process() const { return process_; }
  int status() const {
    return comes_true([&] { return process_.ending().has_value(); }) ? process_.ending()->status() : -1;
  }
  std::vector<std::string> out() const { return test::lines_of(once_ended("out")); }
  std::string errors() const { return once_ended("errors"); }

  /// Waits for the rank to write it.
  pid_t id_of(int rank) const {
    const std::filesystem::path file = folder_ / fmt::format("{}.pid", rank);
    if (!comes_true([&] { return exists(file) && file_size(file) > 0; }))
      throw std::runtime_error("a rank did not start: " + errors());
    return std::stoi(test::read_file(file));
  }

 private:
  std::string once_ended(const char* name) const {
    status();
    return test::read_file(folder_ / name);
  }

  test::TempDir folder_;
  Process process_;
};

/// As `ps` shows it. A process that is gone counts as a zombie.
char state_of(pid_t id) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", id)), line);
  return line.empty() ? 'Z' : line.at(line.rfind(')') + 2);
}

bool all_end(const std::vector<pid_t>& ids) {
  return comes_true([&] { return std::ranges::all_of(ids, [](pid_t id) { return state_of(id) == 'Z'; }); },
                    Seconds(10));
}

/// The process's TCP listeners, as the kernel shows them: "0100007F:PORT" for loopback, in hexadecimal.
std::vector<std::string> listeners_of(pid_t id) {
  std::set<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", id))) {
    std::error_code closed_since;
    sockets.insert(read_symlink(entry.path(), closed_since).string());
  }
  std::vector<std::string> addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
      std::istringstream words(line);
      const std::vector<std::string> row{std::istream_iterator<std::string>(words), {}};
      if (row.at(3) == "0A" && sockets.contains("socket:[" + row.at(9) + "]")) addresses.push_back(row[1]);
    }
  }
  return addresses;
}

std::string met(int rank, int size, const std::string& word) {
  return fmt::format("rank {0}/{1} local {0}/{1} at 127.0.0.1 heard {2}", rank, size, word);
}

const std::string holding = R"("$WICK" launch --nproc 2 "$PROBE" hold .)";
const std::string holding_in_script = R"("$WICK" launch --nproc 2 sh -c '"$PROBE" hold .; true')";
const std::string holding_spawned = R"("$PROBE" spawn 2 hold .)";
/// These ranks ignore every signal that can be ignored, and so do the programs that they start.
const std::string stubborn =
    R"("$WICK" launch --nproc 2 sh -c 'trap "" INT TERM HUP IO; sleep 600 & echo $! >$RANK.pid; wait $!')";

TEST(Launch, GivesEachRankItsVariablesAndTheWordsUntouched) {
  const Line job(R"(env RANK=9 "$WICK" launch --nproc 2 -- sh -c \
      'echo "$RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $#: $*"; echo oh >&2' \
      sh --nproc '' '[a,b]' -- '$HOME;' --help)");
  EXPECT_EQ(job.status(), 0);
  EXPECT_THAT(job.out(), UnorderedElementsAre("0 2 0 2 127.0.0.1 6: --nproc  [a,b] -- $HOME; --help",
                                              "1 2 1 2 127.0.0.1 6: --nproc  [a,b] -- $HOME; --help"));
  EXPECT_EQ(job.errors(), "oh\noh\n");
}

TEST(Launch, RefusesABadCommandLine) {
  const std::tuple<std::string, int, std::string> cases[] = {
      {"lunch", 2, "no subcommand \"lunch\""},
      {"launch", 2, "PROGRAM is missing"},
      {"launch --ranks 2 true", 2, "--ranks"},
      {"launch --nproc 2x true", 2, "--nproc"},
      {"launch --nproc 0 true", 2, "--nproc: got \"0\""},
      {"launch --nnodes 2 true", 1, "needs master_addr"},
      {"launch --nnodes 2 --node-rank 2 --master-addr localhost true", 1, "node_rank is 2"},
      {"launch ./absent", 1, "cannot run \"./absent\": No such file"},
  };
  for (const auto& [arguments, status, message] : cases) {
    const Line tool("\"$WICK\" " + arguments);
    EXPECT_EQ(tool.status(), status) << arguments;
    EXPECT_THAT(tool.errors(), HasSubstr(message));
  }
}

TEST(Launch, KeepsTwoJobsAndSuccessiveProgramsApart) {
  const Line held(holding);
  held.id_of(1);
  const Line first(R"("$WICK" launch --nproc 2 sh -c '"$PROBE" meet a$RANK && "$PROBE" meet b$RANK')");
  const Line second(R"("$PROBE" spawn 3 meet 'c d')");
  EXPECT_THAT(first.out(),
              UnorderedElementsAre(met(0, 2, "a0"), met(1, 2, "a0"), met(0, 2, "b0"), met(1, 2, "b0")));
  EXPECT_THAT(second.out(), UnorderedElementsAre(met(0, 3, "c d"), met(1, 3, "c d"), met(2, 3, "c d")));
}

TEST(Launch, ListensOnLoopbackAloneAndShrugsOffStrayBytes) {
  const Line job(R"("$WICK" launch --nproc 2 sh -c \
      'trap "go=1" USR1; echo $$ >$RANK.pid; until [ "$go" ]; do sleep 0.02; done; "$PROBE" meet word')");
  job.id_of(0);
  job.id_of(1);
  const std::vector<std::string> listeners = listeners_of(job.process().id());
  ASSERT_THAT(listeners, ElementsAre(testing::StartsWith("0100007F:")));
  const Endpoint store{loopback, std::stoi(listeners[0].substr(9), nullptr, 16)};
  const io::Descriptor web = test::send_raw(store, "GET / HTTP/1.1\r\n\r\n");
  const io::Descriptor silent = test::send_raw(store, "");
  job.process().signal(SIGUSR1);
  EXPECT_THAT(job.out(), UnorderedElementsAre(met(0, 2, "word"), met(1, 2, "word")));
  EXPECT_EQ(job.status(), 0);
}

TEST(Launch, JoinsSeveralNodes) {
  const test::ReservedPort port;
  const auto node = [&](int rank) {
    return fmt::format(R"("$WICK" launch --nproc 2 --nnodes 2 --node-rank {0} --master-addr 127.0.0.1 \
                          --master-port {1} "$PROBE" meet node{0})",
                       rank, port.endpoint().port);
  };
  const Line one(node(1));
  const Line zero(node(0));
  EXPECT_THAT(one.out(), UnorderedElementsAre("rank 2/4 local 0/2 at 127.0.0.1 heard node0",
                                              "rank 3/4 local 1/2 at 127.0.0.1 heard node0"));
  EXPECT_EQ(zero.status(), 0);
}

TEST(Launch, SpawnOnlyCallsItsBodyAloneOrUnderALauncher) {
  EXPECT_THAT(Line(R"("$PROBE" spawn 1 meet word)").out(), ElementsAre("alone word"));
  EXPECT_THAT(Line(R"("$WICK" launch --nproc 2 "$PROBE" spawn 5 meet word)").out(),
              UnorderedElementsAre(met(0, 2, "word"), met(1, 2, "word")));
  EXPECT_THAT(Line(R"("$PROBE" spawn 0 meet word)").errors(), HasSubstr("nproc is 0"));
}

TEST(Launch, RankZeroServesWhereNobodyElseDoes) {
  const test::ReservedPort port;
  const std::string by_hand =
      fmt::format("WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={} RANK=", port.endpoint().port);
  const std::string mpirun = fmt::format(
      "PMIX_NAMESPACE={} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_RANK=",
      getpid());
  for (const std::string& variables : {by_hand, mpirun}) {
    const Line one("env " + variables + R"(1 "$PROBE" meet one)");
    const Line zero("env " + variables + R"(0 "$PROBE" meet zero)");
    EXPECT_THAT(zero.out(), ElementsAre(met(0, 2, "zero")));
    EXPECT_THAT(one.out(), ElementsAre(met(1, 2, "zero"))) << one.errors();
  }
}

TEST(Launch, RanksShareTheCoresUnlessToldOtherwise) {
  const std::string share = std::to_string(std::max<size_t>(own_resources().cores.size() / 2, 1));
  EXPECT_THAT(Line(R"(env -u OMP_NUM_THREADS "$PROBE" spawn 2 threads)").out(), ElementsAre(share, share));
  EXPECT_THAT(Line(R"(env OMP_NUM_THREADS=7 "$PROBE" spawn 2 threads)").out(), ElementsAre("7", "7"));
}

// As Slurm starts tasks: only the one that gets the terminal of --pty leads a session, as a Line does.
TEST(Slurm, TellsTheShellOfPtyFromTheTasksThatInheritItsVariables) {
  const std::string step =
      R"(env SLURM_PTY_PORT=4000 SLURM_JOB_ID=$$ SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1 \
      TASK='SLURM_TASK_PID=$$ exec "$PROBE" meet word' SLURM_PROCID=0 sh -c )";
  const auto are_two_ranks = UnorderedElementsAre(testing::StartsWith("rank 0/2 local 0/2"),
                                                  testing::StartsWith("rank 1/2 local 1/2"));
  // Like an interactive shell, `timeout` gives its command a process group.
  EXPECT_THAT(Line(step + R"('SLURM_TASK_PID=$$ timeout 60 "$PROBE" meet word; true')").out(),
              ElementsAre("alone word"));
  EXPECT_THAT(Line(step + R"('SLURM_PROCID=1 sh -c "$TASK" & timeout 60 sh -c "$TASK"; wait')").out(),
              are_two_ranks);
  // `srun -n 2 --pty script`.
  EXPECT_THAT(
      Line(step + R"('SLURM_PROCID=1 sh -c "$TASK" & SLURM_TASK_PID=$$ "$PROBE" meet word; wait')").out(),
      are_two_ranks);
}

TEST(Launch, PassesASignalOnOnceAndWaitsForTheRanksToSave) {
  for (const std::string& line : {holding, holding_in_script, holding_spawned}) {
    for (const int signal : {SIGINT, SIGTERM}) {
      // The tests may themselves be running in a shell's background, where SIGINT is ignored.
      const Line job("env --default-signal=INT " + line);
      job.id_of(0);
      job.id_of(1);
      // To the whole group, as a terminal does, and to the launcher again, as `timeout` and `make` do.
      job.process().signal(signal);
      kill(job.process().id(), signal);
      const std::string saved =
          fmt::format("saved after {:d} SIGINT and {:d} SIGTERM", signal == SIGINT, signal == SIGTERM);
      EXPECT_THAT(job.out(), ElementsAre(saved, saved)) << line;
    }
  }
}

TEST(Launch, ASecondCtrlCKills) {
  const Line job("env --default-signal=INT " + stubborn);
  const std::vector ranks{job.id_of(0), job.id_of(1)};
  job.process().signal(SIGINT);
  const auto insist = [&] {
    // One more after the kill could end the launcher itself on its way out.
    if (state_of(ranks[0]) == 'Z') return true;
    job.process().signal(SIGINT);
    return false;
  };
  EXPECT_TRUE(comes_true(insist, Seconds(20)));
  EXPECT_EQ(job.status(), 128 + SIGKILL);
  EXPECT_TRUE(all_end(ranks));
}

TEST(Launch, CtrlZStopsTheRanksToo) {
  const Line job("env --default-signal=TSTP " + holding);
  const pid_t rank = job.id_of(1);
  job.process().signal(SIGTSTP);
  EXPECT_TRUE(comes_true([&] { return state_of(rank) == 'T' && state_of(job.process().id()) == 'T'; }));
  job.process().signal(SIGCONT);
  EXPECT_TRUE(comes_true([&] { return state_of(rank) == 'S'; }));
}

TEST(Launch, NothingOutlivesAKilledLauncher) {
  for (const std::string& line : {holding, holding_in_script, holding_spawned, stubborn}) {
    const Line job(line);
    const std::vector ranks{job.id_of(0), job.id_of(1)};
    kill(job.process().id(), SIGKILL);
    EXPECT_TRUE(all_end(ranks)) << line;
  }
}

TEST(Launch, NothingOutlivesALauncherKilledWhileItStartsTheRanks) {
  for (int i = 0; i < 100; ++i) {
    const Line job(R"("$WICK" launch --nproc 8 sh -c '[ $RANK = 0 ] && kill -9 $0; exec sleep 600' $$)");
    ASSERT_TRUE(comes_true([&] { return job.process().is_gone(); })) << i;
  }
}

TEST(Launch, NothingOutlivesAKilledRank) {
  const Line jobs[] = {Line(holding), Line(holding_spawned), Line(stubborn)};
  std::vector<pid_t> all;
  for (const Line& job : jobs) all.insert(all.end(), {job.process().id(), job.id_of(0), job.id_of(1)});
  kill(jobs[0].id_of(1), SIGKILL);
  kill(jobs[1].id_of(0), SIGKILL);
  kill(jobs[2].id_of(1), SIGKILL);
  EXPECT_TRUE(all_end(all));
  for (const Line& job : jobs) EXPECT_EQ(job.status(), 128 + SIGKILL);
  EXPECT_EQ(jobs[0].errors(), "wick: rank 1 was killed by signal 9 (Killed)\n");
  EXPECT_THAT(jobs[0].out(), ElementsAre("saved after 0 SIGINT and 1 SIGTERM"));
  EXPECT_EQ(jobs[1].errors(), "launch_probe: rank 0 was killed by signal 9 (Killed)\n");
  EXPECT_THAT(jobs[2].errors(), HasSubstr("wick: rank 1 exited with status 137\n"));
}

TEST(Launch, LetsTheOthersReportAndNamesTheCause) {
  const Line exits(R"(env --ignore-signal=CHLD "$WICK" launch --nproc 2 sh -c \
      '[ $RANK = 1 ] && exit 3; sleep 0.3; echo reported; exit 1')");
  const Line crashes(R"("$WICK" launch --nproc 2 sh -c '[ $RANK = 0 ] && exit 1; sleep 0.3; kill -9 $$')");
  EXPECT_EQ(exits.status(), 3);
  EXPECT_THAT(exits.out(), ElementsAre("reported"));
  EXPECT_EQ(exits.errors(), "wick: rank 1 exited with status 3\n");
  EXPECT_THAT(crashes.errors(), HasSubstr("rank 1 was killed by signal 9"));
}

TEST(LocalJob, SeveralRunAtOnceAndLeaveNothingBehind) {
  const test::TempDir folder;
  const auto script = [&](const std::string& text) {
    return Command{{"sh", "-c", text}, {{"NOTE", folder / "note"}}};
  };
  const JobTimes brief{Seconds(0.05), Seconds(0.05), Seconds(0.05)};
  LocalJob leaves_a_child(script(R"(sleep 600 & echo $! >"$NOTE")"), {}, brief);
  LocalJob never_saves(script(R"(trap "" TERM; : >"$NOTE.ready"; sleep 600)"), {}, brief);
  ASSERT_TRUE(comes_true([&] { return leaves_a_child.poll() && exists(folder / "note.ready"); }));
  EXPECT_FALSE(leaves_a_child.failure());
  EXPECT_TRUE(all_end({std::stoi(test::read_file(folder / "note"))}));

  EXPECT_FALSE(never_saves.poll());
  never_saves.stop(SIGTERM);
  ASSERT_TRUE(comes_true([&] { return never_saves.poll(); }));
  EXPECT_EQ(never_saves.failure().value().ending.signal, SIGKILL);
}

TEST(LocalJob, NodeZeroServesUntilTheOtherNodesHaveLeft) {
  const test::ReservedPort port;
  LocalJob job({{"true"}}, {.nnodes = 2, .master_addr = loopback, .master_port = port.endpoint().port});
  std::optional<Store> other_node(std::in_place, port.endpoint(), "", ample);
  EXPECT_FALSE(comes_true([&] { return job.poll(); }, Seconds(0.2)));
  other_node.reset();
  EXPECT_TRUE(comes_true([&] { return job.poll(); }));
}

TEST(LocalJob, NodeZeroDoesNotWaitLongForOtherNodesAfterAFailure) {
  const test::ReservedPort port;
  LocalJob job({{"false"}}, {.nnodes = 2, .master_addr = loopback, .master_port = port.endpoint().port},
               {.to_end = Seconds(0.1)});
  const Store stalled_node(port.endpoint(), "", ample);
  EXPECT_TRUE(comes_true([&] { return job.poll(); }));
}

}  // namespace
}  // namespace wick::dist
