#include "wick/dist/cpu/gloo_port.h"

#include <fcntl.h>
#include <gloo/transport/tcp/device.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "wick/base/descriptor.h"
#include "wick/tensor/check.h"

namespace wick::dist {

#if __has_include(<gloo/transport/tcp/listener.h>)
namespace {

/// Gloo's addresses begin with the socket's.
bool listens_at(int descriptor, std::string_view address) {
  int listens = 0;
  socklen_t size = sizeof listens;
  if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0) return false;
  sockaddr_storage name{};
  size = sizeof name;
  return getsockname(descriptor, reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
         address.starts_with(std::string_view(reinterpret_cast<const char*>(&name), size));
}

}  // namespace

void close_port(gloo::transport::Device& device, std::string_view address) {
  auto& tcp = dynamic_cast<gloo::transport::tcp::Device&>(device);
  for (int descriptor = 0; descriptor < sysconf(_SC_OPEN_MAX); ++descriptor) {
    if (!listens_at(descriptor, address)) continue;
    // Gloo will unregister and close this number in the end, so something that stays silent takes its place.
    const io::Descriptor silent(eventfd(0, EFD_CLOEXEC));
    if (!silent.is_open()) fail("Gloo", "cannot close its port: {}", io::system_reason());
    tcp.unregisterDescriptor(descriptor, nullptr);
    // A child process may hold a copy of the socket.
    shutdown(descriptor, SHUT_RDWR);
    dup3(silent.get(), descriptor, O_CLOEXEC);
    tcp.registerDescriptor(descriptor, /*events=*/0, nullptr);
    return;
  }
}
#else
void close_port(gloo::transport::Device& /*device*/, std::string_view /*address*/) {}
#endif

}  // namespace wick::dist
