// wick-bench times single ops through the public API. A row is named DEVICE/OP/CASE/PASS/ARITHMETIC,
// where the case of a layer is MODEL/SHAPE.
#include <benchmark/benchmark.h>

#include <charconv>
#include <chrono>
#include <iostream>
#include <map>

#include "peak.h"
#include "rows.h"
#include "wick/ops/describe.h"
#include "wick/ops/matmul.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/error.h"

namespace wick::bench {
namespace {

/// Queued together on a GPU, so that it does not idle between them.
constexpr int calls_per_gpu_sample = 10;

struct Arithmetic {
  const char* name;
  DType dtype = DType::float32;
  bool tf32 = false;
  bool cudnn = false;
};

std::vector<Arithmetic> arithmetics(Kind kind, Device device) {
  std::vector<Arithmetic> result{{"fp32"}};
  if (device.is_cuda() && kind == Kind::product) result.push_back({.name = "tf32", .tf32 = true});
  if (device.is_cuda() && kind == Kind::with_cudnn) result.push_back({.name = "fp32_cudnn", .cudnn = true});
  result.push_back({"bf16", DType::bfloat16});
  return result;
}

double seconds_for(const Work& work, int calls, Device device) {
  const auto run = [&] {
    for (int call = 0; call < calls; ++call) work.call();
  };
  if (device.is_cpu()) {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  const cuda::Stream stream = cuda::Stream::current(device);
  const cuda::Event start(stream);
  run();
  return start.elapsed_time(cuda::Event(stream)) / 1000;
}

/// A GPU's peaks are the best of a large product, in the arithmetic in force, and of a large copy.
double gpu_peak(bool is_product, const Place& place) {
  const Tensor a = place.random({8192, 8192});
  const Tensor b = place.random(a.shape());
  const auto elements = static_cast<double>(a.numel());
  const Work work = is_product ? Work{[=] { matmul(a, b); }, 2 * 8192 * elements, a.shape()}
                               : Work{[=] { a.copy_(b); },
                                      2 * elements * static_cast<double>(element_size(a.dtype())), a.shape()};
  double best = 0;
  for (int sample = 0; sample < 5; ++sample)
    best = std::max(best, 2 * work.amount / seconds_for(work, 2, place.device));
  return best;
}

/// Each is measured once, when a row first needs it.
double peak(bool is_product, const Place& place) {
  static std::map<std::tuple<bool, bool, DType, bool>, double> peaks;
  const DType dtype = is_product ? place.dtype : DType::float32;
  double& known = peaks[{is_product, place.device.is_cuda(), dtype, cuda::settings().matmul_tf32}];
  if (known > 0) return known;
  if (place.device.is_cuda()) return known = gpu_peak(is_product, {place.device, dtype, 0});
  return known = is_product ? cpu_peak_flops(dtype) : cpu_peak_bytes();
}

/// Google Benchmark enters a row several times to find its number of iterations, so the latest one is kept.
struct Prepared {
  std::string name{};
  Work work{};
};

void measure(benchmark::State& state, const std::string& name, const Row& row, const Place& place,
             Prepared& latest) {
  const bool is_product = row.kind == Kind::product;
  const double best = peak(is_product, place);
  if (latest.name != name) {
    latest = {};
    latest = {name, row.prepare(place)};
    latest.work.call();  // The first call plans and allocates.
    synchronize(place.device);
  }
  const Work& work = latest.work;
  const int calls = place.device.is_cuda() ? calls_per_gpu_sample : 1;
  double seconds = 0;
  while (state.KeepRunningBatch(calls)) {
    const double taken = seconds_for(work, calls, place.device);
    state.SetIterationTime(taken);
    seconds += taken;
  }
  state.counters[is_product ? "FLOP" : "bytes"] = {work.amount,
                                                   benchmark::Counter::kIsIterationInvariantRate};
  state.counters["peak%"] = 100 * work.amount * static_cast<double>(state.iterations()) / seconds / best;
  if (row.calls_in_a_step > 0) state.counters["calls"] = static_cast<double>(row.calls_in_a_step);
  state.SetLabel(to_string(work.shape));
}

/// A row that throws is reported and sets `failed`, and the others still run.
void register_rows(const std::vector<Row>& rows, Device device, int64_t batch, Prepared& latest,
                   bool& failed) {
  for (const Row& row : rows) {
    for (const Arithmetic& arithmetic : arithmetics(row.kind, device)) {
      const std::string name = (device.is_cuda() ? "cuda/" : "cpu/") + row.name + "/" + arithmetic.name;
      const auto run = [=, &latest, &failed](benchmark::State& state) {
        cuda::settings() = {
            .conv_tf32 = arithmetic.tf32, .matmul_tf32 = arithmetic.tf32, .prefer_cudnn = arithmetic.cudnn};
        try {
          measure(state, name, row, {device, arithmetic.dtype, batch}, latest);
        } catch (const Error& error) {
          state.SkipWithError(error.what());
          failed = true;
        }
      };
      benchmark::RegisterBenchmark(name.c_str(), run)->UseManualTime()->Unit(benchmark::kMicrosecond);
    }
  }
}

void print_help() {
  std::cout
      << "wick-bench [--batch=N] [Google Benchmark's flags]\n"
         "Times ops on the CPU and, if there is one, the GPU: --benchmark_filter=^cuda/ picks its rows.\n"
         "--batch=N takes the place of every row's own batch size.\n\n"
         "wick-bench --peak\n"
         "Prints the CPU's peak FLOP/s in each precision, and the bytes a second of its memory, as JSON.\n\n";
  benchmark::PrintDefaultHelp();
}

/// The only argument that Google Benchmark may leave.
int64_t parse_batch(std::string_view argument) {
  constexpr std::string_view flag = "--batch=";
  int64_t batch = 0;
  const char* end = argument.data() + argument.size();
  if (!argument.starts_with(flag) || std::from_chars(argument.data() + flag.size(), end, batch).ptr != end ||
      batch < 1)
    throw Error("got '" + std::string(argument) + "', but expected --batch=N with N above 0; see --help");
  return batch;
}

void print_peaks() {
  std::cout << R"({"fp32": )" << cpu_peak_flops(DType::float32) << R"(, "bf16": )"
            << cpu_peak_flops(DType::bfloat16) << R"(, "bytes": )" << cpu_peak_bytes() << "}\n";
}

int run(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--peak")) {
    print_peaks();
    return 0;
  }
  benchmark::Initialize(&argc, argv, print_help);
  int64_t batch = 0;
  for (int i = 1; i < argc; ++i) batch = parse_batch(argv[i]);

  Prepared latest;
  bool failed = false;
  std::vector<Device> devices{Device::cpu()};
  if (cuda::device_count() > 0) devices.push_back(Device::cuda());
  for (const Device device : devices) {
    benchmark::AddCustomContext(to_string(device), describe(device));
    register_rows(product_rows(), device, batch, latest, failed);
    register_rows(streaming_rows(), device, batch, latest, failed);
  }
  return benchmark::RunSpecifiedBenchmarks() == 0 || failed ? 1 : 0;
}

}  // namespace
}  // namespace wick::bench

int main(int argc, char** argv) {
  try {
    return wick::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "wick-bench: " << error.what() << '\n';
    return 1;
  }
}
