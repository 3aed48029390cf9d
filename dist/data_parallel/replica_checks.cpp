#include "wick/dist/data_parallel/replica_checks.h"

#include <algorithm>
#include <sstream>

#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::dist {
namespace {

std::string broadcast_text(const World& world, const std::string& text, int64_t root) {
  std::vector<uint8_t> bytes(text.begin(), text.end());
  bytes.resize(max_over_ranks(world, {world.rank() == root ? std::ssize(text) : 0}).front());
  const Tensor sent = tensor(bytes, {.device = world.device()});
  world.broadcast(sent, root);
  bytes = sent.to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::vector<int64_t> max_over_ranks(const World& world, const std::vector<int64_t>& values) {
  const Tensor joined = tensor(values, {.device = world.device()});
  world.all_reduce(joined, {.op = ReduceOp::max});
  return joined.to_vector<int64_t>();
}

StateDict blank_like_root(const World& world, const StateDict& state, int64_t root) {
  std::string outline;
  for (const auto& [name, tensor] : state) {
    outline += fmt::format("{} {}", static_cast<int>(tensor.dtype()), tensor.dim());
    for (const int64_t size : tensor.shape()) outline += fmt::format(" {}", size);
    outline += ' ' + name + '\0';
  }
  StateDict blank;
  std::istringstream entries(broadcast_text(world, outline, root));
  for (int dtype = 0, rank = 0; entries >> dtype >> rank;) {
    Shape shape;
    for (int64_t size = 0; shape.size() < rank && entries >> size;) shape.push_back(size);
    std::string name;
    std::getline(entries.ignore(), name, '\0');
    blank.set(name, empty(shape, {.dtype = static_cast<DType>(dtype)}));
  }
  return blank;
}

void check_same_lines(std::string_view op, const World& world, const std::vector<std::string>& lines) {
  std::string mine;
  for (const std::string& line : lines) mine += line + '\n';
  const std::string first = broadcast_text(world, mine, 0);
  const int64_t odd_rank = max_over_ranks(world, {mine == first ? 0 : world.rank()}).front();
  if (odd_rank == 0) return;

  const std::string odd = broadcast_text(world, mine, odd_rank);
  const std::string_view common(first.begin(), std::ranges::mismatch(first, odd).in1);
  const size_t start = common.rfind('\n') + 1;
  const auto line_of = [start](const std::string& text) {
    return start == text.size() ? "nothing more" : text.substr(start, text.find('\n', start) - start);
  };
  fail(op, "rank 0 has {}, but rank {} has {}: every rank must build the same model", line_of(first),
       odd_rank, line_of(odd));
}

std::string describe_tensor(const std::string& name, const Tensor& tensor) {
  return fmt::format("{} {} {} on {}", name, tensor.shape(), tensor.dtype(),
                     tensor.device().is_cpu() ? "the CPU" : "a GPU");
}

void check_same_tensors(std::string_view op, const World& world, const StateDict& tensors) {
  std::vector<std::string> lines;
  for (const auto& [name, tensor] : tensors) lines.push_back(describe_tensor(name, tensor));
  check_same_lines(op, world, lines);
}

}  // namespace wick::dist
