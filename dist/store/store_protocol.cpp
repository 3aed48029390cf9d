#include "wick/dist/store/store_protocol.h"

#include <cstring>

#include "wick/tensor/check.h"

namespace wick::dist::protocol {
namespace {

struct Fields {
  /// The strings in all, or in each item of a list.
  size_t strings = 0;
  bool is_list = false;
  size_t number_bytes = 0;
};

Fields fields_of(Query query) {
  switch (query) {
    case Query::count_keys:
    case Query::cancel_wait: return {};
    case Query::validate:
    case Query::ping: return {.number_bytes = sizeof(uint32_t)};
    case Query::get:
    case Query::delete_key: return {.strings = 1};
    case Query::add: return {.strings = 1, .number_bytes = sizeof(int64_t)};
    case Query::set:
    case Query::append: return {.strings = 2};
    case Query::compare_set: return {.strings = 3};
    case Query::check:
    case Query::wait:
    case Query::multi_get: return {.strings = 1, .is_list = true};
    case Query::multi_set: return {.strings = 2, .is_list = true};
  }
  fail("store", "there is no query {}", static_cast<int>(query));
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  std::optional<std::string_view> take(uint64_t size) {
    if (size > max_bytes - used_) fail("store", "a request may have at most {} bytes", max_bytes);
    if (size > bytes_.size() - used_) return std::nullopt;
    used_ += size;
    return bytes_.substr(used_ - size, size);
  }

  template <class Number>
  std::optional<Number> number() {
    const auto bytes = take(sizeof(Number));
    if (!bytes) return std::nullopt;
    Number value;
    std::memcpy(&value, bytes->data(), sizeof(value));
    return value;
  }

  std::optional<std::string_view> string() {
    const auto size = number<uint64_t>();
    return size ? take(*size) : std::nullopt;
  }

  std::string_view rest() const { return bytes_.substr(used_); }

 private:
  std::string_view bytes_;
  size_t used_ = 0;
};

}  // namespace

std::string with_length(std::string_view text) { return io::packed<uint64_t>(text.size()).append(text); }

std::string encode(const Request& request) {
  const Fields fields = fields_of(request.query);
  std::string bytes = io::packed(request.query);
  if (fields.is_list) bytes += io::packed<uint64_t>(request.strings.size() / fields.strings);
  for (const std::string_view text : request.strings) bytes += with_length(text);
  if (fields.number_bytes == sizeof(uint32_t)) bytes += io::packed(static_cast<uint32_t>(request.number));
  if (fields.number_bytes == sizeof(int64_t)) bytes += io::packed(request.number);
  if (bytes.size() > max_bytes)
    fail("store", "a request has {} bytes, but may have at most {}", bytes.size(), max_bytes);
  return bytes;
}

std::optional<Request> take_request(std::string_view& bytes) {
  Reader reader(bytes);
  const auto query = reader.number<Query>();
  if (!query) return std::nullopt;
  const Fields fields = fields_of(*query);
  const auto items = fields.is_list ? reader.number<uint64_t>() : 1;
  if (!items) return std::nullopt;
  if (fields.is_list && *items > max_strings / fields.strings)
    fail("store", "a request may have at most {} keys and values", max_strings);

  Request request{*query};
  while (request.strings.size() < *items * fields.strings) {
    const auto text = reader.string();
    if (!text) return std::nullopt;
    request.strings.push_back(*text);
  }
  std::optional<int64_t> number = 0;
  if (fields.number_bytes == sizeof(uint32_t)) number = reader.number<uint32_t>();
  if (fields.number_bytes == sizeof(int64_t)) number = reader.number<int64_t>();
  if (!number) return std::nullopt;
  request.number = *number;
  bytes = reader.rest();
  return request;
}

}  // namespace wick::dist::protocol
