// A rank that does next to nothing, for the tests of launching. The first argument says what.
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "wick/dist/launch.h"
#include "wick/dist/rendezvous/rendezvous.h"
#include "wick/dist/store/store_server.h"
#include "wick/tensor/device.h"

using namespace wick;
using namespace std::chrono_literals;

namespace {

constexpr Seconds timeout(60);

/// One write, so that the ranks' lines do not mix.
void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

/// Says where it stands, and the word that rank 0 was given.
void meet(const std::string& word) {
  const auto job = dist::find_job(timeout);
  if (!job) return say("alone " + word);
  const dist::Placement& place = job->placement;
  // Rank 0 has finished by then, so the store must outlive its need of it.
  if (place.rank != 0) std::this_thread::sleep_for(50ms);
  dist::Store store(job->store, job->prefix, timeout);
  if (place.rank == 0) store.set("word", word);
  say(fmt::format("rank {}/{} local {}/{} at {} heard {}", place.rank, place.size, place.local_rank,
                  place.local_size, store.local_address(), store.get("word", timeout).value()));
}

void count_threads() {
  const auto job = dist::find_job(timeout);
  dist::share_cores(job.value().placement);
  say(std::to_string(get_num_threads()));
}

std::atomic<int> interrupts = 0;
std::atomic<int> terminations = 0;

/// Writes its process id into `folder`, waits for a signal, takes a while to save, and says which signals
/// came.
void hold(const std::filesystem::path& folder) {
  std::signal(SIGINT, [](int) { ++interrupts; });
  std::signal(SIGTERM, [](int) { ++terminations; });
  const auto job = dist::find_job(timeout);
  const std::string rank = std::to_string(job.value().placement.rank);
  std::ofstream(folder / (rank + ".part")) << getpid();
  std::filesystem::rename(folder / (rank + ".part"), folder / (rank + ".pid"));
  while (interrupts + terminations == 0) std::this_thread::sleep_for(10ms);
  std::this_thread::sleep_for(300ms);
  say(fmt::format("saved after {} SIGINT and {} SIGTERM", interrupts.load(), terminations.load()));
}

/// Says its port, and serves until its input ends.
void serve() {
  const dist::StoreServer server({"127.0.0.1", 0});
  say(std::to_string(server.endpoint().port));
  std::cin.get();
}

/// Makes the calls that its input lists, and says what each returned.
void call(int port) {
  dist::Store store({"127.0.0.1", port}, "probe/", timeout);
  for (std::string verb, key, value; std::cin >> verb >> key >> value;) {
    if (verb == "set") store.set(key, value), say("done");
    if (verb == "set_once") say(store.set_once(key, value));
    if (verb == "get") say(store.get(key, Seconds(std::stod(value))).value_or("nothing"));
    if (verb == "add") say(std::to_string(store.add(key, std::stoll(value))));
  }
}

int run(const std::vector<std::string>& words) {
  const std::string& mode = words.at(0);
  if (mode == "spawn")
    return dist::spawn(std::stoi(words.at(1)), [&] { run({words.begin() + 2, words.end()}); });
  if (mode == "meet") meet(words.at(1));
  if (mode == "threads") count_threads();
  if (mode == "hold") hold(words.at(1));
  if (mode == "serve") serve();
  if (mode == "call") call(std::stoi(words.at(1)));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
