#include "wick/dist/store/store_table.h"

#include <algorithm>

#include "wick/base/numbers.h"
#include "wick/tensor/check.h"

namespace wick::dist {
namespace {

using protocol::Answer;
using protocol::Query;

size_t cost_of(std::string_view key, std::string_view value) {
  constexpr size_t node_bytes = 128;
  return node_bytes + key.size() + value.size();
}

/// Strangers are turned away at their first wrong byte, so none can make the server hold more than a few.
void check_greeting(std::string_view received) {
  const std::string greeting = protocol::encode({Query::validate, {}, protocol::magic});
  if (!greeting.starts_with(received.substr(0, greeting.size()))) fail("store", "that is not a client");
}

}  // namespace

void StoreTable::serve(ClientState& client) {
  if (!client.is_client) check_greeting(client.received);
  std::string_view unread = client.received;
  while (client.to_send.size() < protocol::max_bytes) {
    const auto request = protocol::take_request(unread);
    if (!request) break;
    client.to_send += answer(*request, client);
    wake(client);
  }
  client.received.erase(0, client.received.size() - unread.size());
}

void StoreTable::wake(ClientState& client) const {
  auto& keys = client.awaited;
  if (!keys) return;
  while (!keys->empty() && values_.contains(keys->back())) keys->pop_back();
  if (!keys->empty()) return;
  keys.reset();
  client.to_send += io::packed(Answer::ready);
}

std::string StoreTable::answer(const protocol::Request& request, ClientState& client) {
  const auto& strings = request.strings;
  switch (request.query) {
    case Query::validate: client.is_client = true; break;
    case Query::ping: return io::packed(static_cast<uint32_t>(request.number));
    case Query::set:
    case Query::multi_set:
      for (size_t i = 0; i < strings.size(); i += 2) put(strings[i], std::string(strings[i + 1]));
      break;
    case Query::append: {
      const std::string* value = find(strings[0]);
      put(strings[0], std::string(value ? *value : "").append(strings[1]));
      break;
    }
    case Query::compare_set: return protocol::with_length(compare_set(strings[0], strings[1], strings[2]));
    case Query::get:
    case Query::multi_get: return values_of(strings);
    case Query::add: return io::packed(add(strings[0], request.number));
    case Query::check: {
      const bool all_set = std::ranges::all_of(strings, [&](auto key) { return values_.contains(key); });
      return io::packed(all_set ? Answer::ready : Answer::not_ready);
    }
    case Query::wait: client.awaited.emplace(strings.begin(), strings.end()); break;
    case Query::cancel_wait: client.awaited.reset(); return io::packed(Answer::not_ready);
    case Query::count_keys: return io::packed<uint64_t>(values_.size());
    case Query::delete_key: return io::packed<int64_t>(erase(strings[0]));
  }
  return {};
}

const std::string* StoreTable::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

void StoreTable::put(std::string_view key, std::string value) {
  const std::string* old = find(key);
  const size_t bytes = bytes_ + cost_of(key, value) - (old ? cost_of(key, *old) : 0);
  if (bytes > max_bytes || value.size() > protocol::max_bytes) fail("store", "there is no room for a value");
  values_.insert_or_assign(std::string(key), std::move(value));
  bytes_ = bytes;
}

bool StoreTable::erase(std::string_view key) {
  const auto found = values_.find(key);
  if (found == values_.end()) return false;
  bytes_ -= cost_of(key, found->second);
  values_.erase(found);
  return true;
}

std::string StoreTable::compare_set(std::string_view key, std::string_view expected,
                                    std::string_view desired) {
  const std::string* value = find(key);
  // As in PyTorch, a missing key matches only an empty string, and otherwise answers with what was expected.
  if (value ? *value != expected : !expected.empty()) return value ? *value : std::string(expected);
  put(key, std::string(desired));
  return std::string(desired);
}

int64_t StoreTable::add(std::string_view key, int64_t amount) {
  const std::string* value = find(key);
  const std::optional<int64_t> count = value ? parse_number(*value) : 0;
  int64_t sum = 0;
  if (!count || __builtin_add_overflow(*count, amount, &sum)) fail("store", "cannot add to that value");
  put(key, std::to_string(sum));
  return sum;
}

std::string StoreTable::values_of(const std::vector<std::string_view>& keys) const {
  std::string reply;
  for (const std::string_view key : keys) {
    const std::string* value = find(key);
    if (value == nullptr) fail("store", "a key was read before it was set");
    if (reply.size() + value->size() > protocol::max_bytes) fail("store", "the reply would be too long");
    reply += protocol::with_length(*value);
  }
  return reply;
}

}  // namespace wick::dist
