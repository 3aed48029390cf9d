// What a connection may send to the store's server, in pieces of the size that the input's length picks.
#include <string_view>

#include "tests/fuzz/input.h"
#include "wick/dist/store/store_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace wick::dist;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  wick::fuzz::parses_or_refuses([&] {
    std::string again;
    std::string_view rest = bytes;
    while (const auto request = protocol::take_request(rest)) again += protocol::encode(*request);
    if (again.append(rest) != bytes) std::abort();
  });
  return wick::fuzz::parses_or_refuses([&] {
    StoreTable table;
    ClientState client;
    const size_t piece = 1 + size % 61;
    for (size_t at = 0; at < size; at += piece) {
      client.received += bytes.substr(at, piece);
      table.serve(client);
      client.to_send.clear();
    }
  });
}
