#include "tests/fetch/web_server.h"

#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <stdexcept>

namespace wick::test {
namespace {

std::shared_ptr<SSL_CTX> self_signed(const std::filesystem::path& path) {
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  X509_NAME* name = X509_get_subject_name(certificate.get());
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const uint8_t*>("127.0.0.1"), -1, -1,
                             0);
  X509_set_issuer_name(certificate.get(), name);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), EVP_sha256());
  const std::shared_ptr<BIO> file(BIO_new_file(path.c_str(), "w"), BIO_free);
  PEM_write_bio_X509(file.get(), certificate.get());

  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_use_certificate(context.get(), certificate.get());
  SSL_CTX_use_PrivateKey(context.get(), key.get());
  return context;
}

WebRequest parse(const std::string& head) {
  WebRequest request;
  std::istringstream(head) >> request.method >> request.target;
  const auto header = [&](const std::string& name) -> std::string {
    const std::string key = "\r\n" + name + ": ";
    const size_t place = head.find(key);
    if (place == std::string::npos) return "";
    const size_t start = place + key.size();
    return head.substr(start, head.find('\r', start) - start);
  };
  request.authorization = header("Authorization");
  request.range = header("Range");
  return request;
}

}  // namespace

WebAnswer part_of(const std::string& file, const WebRequest& request) {
  if (request.range.empty()) return {.body = file};
  const size_t first = std::stoul(request.range.substr(std::string_view("bytes=").size()));
  if (first >= file.size()) return {.status = 416};
  const std::string range =
      std::to_string(first) + "-" + std::to_string(file.size() - 1) + "/" + std::to_string(file.size());
  return {.status = 206, .body = file.substr(first), .headers = {{"Content-Range", "bytes " + range}}};
}

WebServer::WebServer(Handler handler, const std::filesystem::path& certificate)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (!certificate.empty()) tls_ = self_signed(certificate);
  // Closed connections that linger must not keep stop() from taking the port again.
  const int on = 1;
  setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  take_port();
  if (port_ == 0 || listen(listener_, 16) != 0) throw std::runtime_error("cannot listen on loopback");
  thread_ = std::thread([this] {
    // A client may hang up early.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0; close(connection))
      serve(connection);
  });
}

WebServer::~WebServer() {
  stop();
  close(listener_);
}

void WebServer::stop() {
  if (!thread_.joinable()) return;
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  // Linux gives up a port that it chose once the listening ends, and another program could then take it.
  take_port();
}

void WebServer::take_port() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port_);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (bind(listener_, generic, size) == 0 && getsockname(listener_, generic, &size) == 0)
    port_ = ntohs(address.sin_port);
}

std::string WebServer::url(const std::string& target) const {
  return (tls_ ? "https" : "http") + ("://127.0.0.1:" + std::to_string(port_)) + target;
}

std::vector<WebRequest> WebServer::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

void WebServer::serve(int connection) {
  const std::shared_ptr<BIO> stream(tls_ ? BIO_push(BIO_new_ssl(tls_.get(), 0), BIO_new_socket(connection, 0))
                                         : BIO_new_socket(connection, 0),
                                    BIO_free_all);
  std::string head;
  char letter = 0;
  while (!head.ends_with("\r\n\r\n")) {
    if (BIO_read(stream.get(), &letter, 1) != 1) return;
    head += letter;
  }
  const WebRequest request = parse(head);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }

  const WebAnswer answer = handler_(request);
  std::string text = "HTTP/1.1 " + std::to_string(answer.status) + " \r\nConnection: close\r\n";
  text += "Content-Length: " + std::to_string(answer.body.size()) + "\r\n";
  for (const auto& [name, value] : answer.headers) text += name + ": " + value + "\r\n";
  text += "\r\n" + (request.method == "HEAD" ? "" : answer.body.substr(0, answer.cut_at));
  BIO_write(stream.get(), text.data(), static_cast<int>(text.size()));
  if (answer.stalls) BIO_read(stream.get(), &letter, 1);
}

}  // namespace wick::test
