#include "wick/fetch/retries.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "wick/base/utf8.h"

namespace wick::io {
namespace {

using namespace std::chrono_literals;

constexpr int most_tries = 100;
constexpr int most_failures = 6;
constexpr int most_doublings = 3;
/// Two of the hub's five-minute windows.
constexpr std::chrono::seconds longest_told_wait = 10min;

}  // namespace

Retries::Retries(std::string name, std::chrono::seconds timeout, std::chrono::milliseconds pause)
    : name_(std::move(name)), timeout_(timeout), longest_timeout_(4 * timeout), pause_(pause) {}

void Retries::record(const HttpReply& reply, bool has_advanced) {
  problem_ = reply.problem;
  has_ever_advanced_ = has_ever_advanced_ || has_advanced;
  // A machine that is offline learns so at once, but a link that drops in mid-file may come back.
  is_exhausted_ = reply.outcome == HttpOutcome::refused ||
                  (reply.outcome == HttpOutcome::unreachable && !has_ever_advanced_) ||
                  ++tries_ == most_tries;
  if (is_exhausted_) return;

  if (reply.retry_after > 0s) {
    is_exhausted_ = reply.retry_after > longest_told_wait - waited_as_told_;
    if (is_exhausted_) {
      problem_ += fmt::format(", and asks for a wait of {} s, past the limit of {} s in all",
                              reply.retry_after.count(), longest_told_wait.count());
      return;
    }
    waited_as_told_ += reply.retry_after;
    next_try_ = Clock::now() + reply.retry_after;
    return;
  }

  if (has_advanced) failures_ = 0;
  next_try_ = Clock::now() + pause_ * (1 << std::min(failures_, most_doublings));
  // These take long to find out, so they count twice.
  const bool is_costly = reply.outcome == HttpOutcome::stalled || reply.outcome == HttpOutcome::wrong_file;
  if (!has_advanced) failures_ += is_costly ? 2 : 1;
  is_exhausted_ = failures_ >= most_failures;
  // A caching mirror may say nothing until it has the whole file itself.
  if (reply.outcome == HttpOutcome::stalled && !has_advanced)
    timeout_ = std::min(2 * timeout_, longest_timeout_);
}

void Retries::wait() const {
  if (tries_ == 0) return;
  const auto left = std::max(std::chrono::ceil<std::chrono::seconds>(next_try_ - Clock::now()), 0s);
  const std::string notice =
      fmt::format("downloading {}: {}; trying again in {} s", name_, problem_, left.count());
  std::fputs((printable(notice) + '\n').c_str(), stderr);
  std::this_thread::sleep_until(next_try_);
}

}  // namespace wick::io
