#include "wick/cli/classify_files.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>

#include "wick/base/op_error.h"
#include "wick/cli/text.h"
#include "wick/ops/reshape.h"
#include "wick/tensor/cpu/parallel.h"

namespace wick::cli {
namespace {

struct Prepared {
  Classified result;
  /// It is undefined if the file is bad.
  Tensor input{};
};

/// The files that are decoded and wait for the model.
class DecodedFiles {
 public:
  DecodedFiles(const training::Classifier& classifier, std::span<const std::string> images,
               int64_t batch_elements)
      : classifier_(classifier), rest_(images), batch_elements_(batch_elements) {}

  /// The threads may decode a few files too many, which wait. So no batch depends on their timing.
  std::vector<Prepared> next_batch() {
    cpu::parallel_for(get_num_threads(), cpu::parallel_threshold,
                      [&](int64_t, int64_t) { decode_until_full(); });
    std::vector<Prepared> batch;
    std::optional<Shape> shape;
    for (int64_t elements = 0; !waiting_.empty() && !is_full(batch.size(), elements); waiting_.pop_front()) {
      if (const Tensor& input = waiting_.front().input; input.defined()) {
        if (input.shape() != shape.value_or(input.shape())) break;
        shape = input.shape();
        elements += input.numel();
        waiting_elements_ -= input.numel();
      }
      batch.push_back(std::move(waiting_.front()));
    }
    return batch;
  }

 private:
  bool is_full(size_t files, int64_t elements) const {
    constexpr size_t most_files = 256;
    return files >= most_files || elements >= batch_elements_;
  }

  void decode_until_full() {
    std::unique_lock lock(mutex_);
    while (!rest_.empty() && !is_full(waiting_.size(), waiting_elements_)) {
      // A deque's elements stay in place as it grows.
      Prepared& file = waiting_.emplace_back(Prepared{{rest_.front()}});
      rest_ = rest_.subspan(1);
      lock.unlock();
      decode(file);
      lock.lock();
      if (file.input.defined()) waiting_elements_ += file.input.numel();
    }
  }

  void decode(Prepared& file) const {
    try {
      // A crop may be a view, which would keep the whole photo alive.
      file.input = classifier_.prepare(file.result.image).clone();
    } catch (const FileError& error) {
      file.result.error = error.reason;
    } catch (const Error& error) {
      file.result.error = reason(error);
    }
  }

  const training::Classifier& classifier_;
  std::span<const std::string> rest_;
  int64_t batch_elements_;
  std::mutex mutex_;
  std::deque<Prepared> waiting_;
  int64_t waiting_elements_ = 0;
};

void classify_batch(const training::Classifier& classifier, std::vector<Prepared>& batch) {
  std::vector<Tensor> inputs;
  std::vector<Classified*> results;
  for (auto& [result, input] : batch) {
    if (!input.defined()) continue;
    inputs.push_back(input);
    results.push_back(&result);
  }
  if (inputs.empty()) return;
  try {
    const Tensor probabilities = classifier.probabilities_of_prepared(stack(inputs));
    for (int64_t row = 0; Classified* const result : results) {
      const Tensor own = probabilities[row++];
      if (std::isfinite(own.sum().item())) {
        result->probabilities = own.to_vector<double>();
      } else {
        result->error = "the model's scores are not finite";
      }
    }
  } catch (const Error& error) {
    // The model may refuse images of this size, and take the others.
    for (Classified* const result : results) result->error = reason(error);
  }
}

}  // namespace

void classify_files(const training::Classifier& classifier, std::span<const std::string> images,
                    int64_t batch_elements, const std::function<void(const Classified&)>& take) {
  DecodedFiles files(classifier, images, batch_elements);
  for (std::vector<Prepared> batch = files.next_batch(); !batch.empty(); batch = files.next_batch()) {
    classify_batch(classifier, batch);
    for (const Prepared& file : batch) take(file.result);
  }
}

}  // namespace wick::cli
