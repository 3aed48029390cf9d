#include "tests/dist/ranks.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <map>
#include <memory>
#include <thread>

#include "tests/support/files.h"
#include "wick/tensor/cuda.h"

namespace wick::test {
namespace {

using namespace std::chrono_literals;
using Variables = std::map<std::string, std::string>;

constexpr auto deadline = 120s;
/// Not 0, with which a rank would also end if it never came to its launch.
constexpr int passed_status = 42;
constexpr const char* launch_variable = "WICK_TEST_LAUNCH";
constexpr const char* folder_variable = "WICK_TEST_FOLDER";

/// What lasts until the end of the running test.
struct TestState : testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    launches = 0;
    folder.reset();
  }

  int launches = 0;
  std::unique_ptr<TempDir> folder;
};

TestState& test_state() {
  static TestState* const state = [] {
    auto* listener = new TestState;
    testing::UnitTest::GetInstance()->listeners().Append(listener);
    return listener;
  }();
  return *state;
}

const testing::TestInfo& this_test() { return *testing::UnitTest::GetInstance()->current_test_info(); }

/// A port on loopback that is bound but not listening: rank 0 can take it, and nobody is given it by chance.
class ReservedPort {
 public:
  ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t length = sizeof address_;
    EXPECT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&address_), length), 0);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address_), &length);
  }
  ~ReservedPort() { close(socket_); }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;

  int number() const { return ntohs(address_.sin_port); }

 private:
  int socket_;
  sockaddr_in address_{};
};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

pid_t start_rank(const Variables& variables, const std::filesystem::path& log) {
  std::vector<std::string> environment;
  for (const auto& [name, value] : variables) environment.emplace_back(name + "=").append(value);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!text.starts_with("GTEST_") && !variables.contains(text.substr(0, text.find('='))))
      environment.push_back(text);
  }
  std::vector<std::string> command{
      std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1", "--gtest_also_run_disabled_tests",
      std::string("--gtest_filter=") + this_test().test_suite_name() + "." + this_test().name()};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, pointers_to(command).data(),
                                pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "starting a rank");
  return pid;
}

/// Leaves no process behind.
std::vector<RankEnding> wait_for(const std::vector<pid_t>& pids) {
  std::vector<RankEnding> endings(pids.size());
  std::vector<pid_t> to_kill;
  const auto end = std::chrono::steady_clock::now() + deadline;
  for (size_t rank = 0; rank < pids.size(); ++rank) {
    int status = 0;
    bool has_ended = false;
    while (!(has_ended = waitpid(pids[rank], &status, WNOHANG | WUNTRACED) > 0) &&
           std::chrono::steady_clock::now() < end) {
      std::this_thread::sleep_for(5ms);
    }
    if (!has_ended || WIFSTOPPED(status)) to_kill.push_back(pids[rank]);
    if (!has_ended) {
      endings[rank].output = "It was still running at the deadline.\n";
    } else if (WIFEXITED(status)) {
      endings[rank].has_passed = WEXITSTATUS(status) == passed_status;
    } else {
      endings[rank].signal = WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status);
    }
  }
  for (const pid_t pid : to_kill) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }
  return endings;
}

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return std::stoll(text == nullptr ? "" : text);
}

[[noreturn]] void be_rank(const std::function<void(int64_t)>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const testing::TestResult& result = *this_test().result();
  const int parts_before = result.total_part_count();
  try {
    body(number_in("RANK"));
  } catch (const std::exception& error) {
    ADD_FAILURE() << "It threw: " << error.what();
  }
  bool has_failed = false;
  for (int i = parts_before; i < result.total_part_count(); ++i)
    has_failed |= result.GetTestPartResult(i).failed();
  std::exit(has_failed ? 1 : passed_status);
}

}  // namespace

std::filesystem::path shared_folder() {
  if (const char* folder = std::getenv(folder_variable)) return folder;
  std::unique_ptr<TempDir>& folder = test_state().folder;
  if (!folder) folder = std::make_unique<TempDir>();
  return folder->path();
}

void finish(const std::string& name) { std::filesystem::create_directory(shared_folder() / name); }

void stall_until(const std::string& name) {
  while (!std::filesystem::exists(shared_folder() / name)) std::this_thread::sleep_for(10ms);
}

std::vector<RankEnding> run_ranks(int64_t size, const std::function<void(int64_t rank)>& body, int threads) {
  const std::string launch = std::to_string(test_state().launches++);
  if (const char* own_launch = std::getenv(launch_variable)) {
    if (launch == own_launch) be_rank(body);
    return {};
  }

  const TempDir logs;
  const ReservedPort port;
  Variables variables{{launch_variable, launch},
                      {folder_variable, shared_folder()},
                      {"MASTER_ADDR", "127.0.0.1"},
                      {"MASTER_PORT", std::to_string(port.number())},
                      {"WORLD_SIZE", std::to_string(size)},
                      {"LOCAL_WORLD_SIZE", std::to_string(size)},
                      {"OMP_NUM_THREADS", std::to_string(threads)}};
  std::vector<pid_t> pids;
  for (int64_t rank = 0; rank < size; ++rank) {
    variables["RANK"] = variables["LOCAL_RANK"] = std::to_string(rank);
    pids.push_back(start_rank(variables, logs / std::to_string(rank)));
  }
  std::vector<RankEnding> endings = wait_for(pids);
  for (int64_t rank = 0; rank < size; ++rank) endings[rank].output += read_file(logs / std::to_string(rank));
  return endings;
}

void expect_passed(const std::vector<RankEnding>& endings, int64_t victim) {
  for (int64_t rank = 0; rank < std::ssize(endings); ++rank) {
    const RankEnding& ending = endings[rank];
    if (rank == victim ? ending.signal != 0 : ending.has_passed) continue;
    ADD_FAILURE() << "Rank " << rank << " of " << endings.size() << " (signal " << ending.signal << "):\n"
                  << ending.output;
  }
}

void share_a_gpu_if_too_few() {
  if (cuda::device_count() >= number_in("WORLD_SIZE")) return;
  const Variables variables{{"LOCAL_RANK", "0"},
                            {"LOCAL_WORLD_SIZE", "1"},
                            {"NCCL_HOSTID", "host-" + std::to_string(number_in("RANK"))},
                            {"NCCL_NET", "Socket"},
                            {"NCCL_P2P_DISABLE", "1"},
                            {"NCCL_SHM_DISABLE", "1"},
                            {"NCCL_SOCKET_IFNAME", "lo"},
                            {"NCCL_RAS_ENABLE", "0"}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

void on_ranks(int64_t size, const dist::InitOptions& options, const RankBody& body) {
  expect_passed(run_ranks(size, [&](int64_t /*rank*/) {
    if (options.device == dist::DeviceChoice::cuda) share_a_gpu_if_too_few();
    dist::World world = dist::init(options);
    body(world);
  }));
}

void on_ranks(int64_t size, const RankBody& body) {
  on_ranks(size, {.device = dist::DeviceChoice::cpu}, body);
}

}  // namespace wick::test
