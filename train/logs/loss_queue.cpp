#include "wick/train/logs/loss_queue.h"

#include <utility>

#include "wick/tensor/creation.h"

namespace wick::training {

LossQueue::LossQueue(dist::World world, double seconds) : world_(std::move(world)), start_seconds_(seconds) {}

Tensor LossQueue::summed(const Tensor& loss, bool wants_stop) const {
  const Tensor value = loss.detach().reshape({1});
  const Device device = world_.size() == 1 ? loss.device() : world_.device();
  const DType dtype = device.is_cpu() ? DType::float64 : DType::float32;
  if (world_.size() == 1) return value.to(dtype);
  Tensor sums = full({2}, wants_stop, {dtype, device});
  sums.slice(0, 0, 1).copy_(value);
  world_.all_reduce(sums);
  return sums;
}

void LossQueue::read(EndedStep& step, const Tensor& sums) const {
  const std::vector<double> values = sums.to_vector<double>();
  step.record.loss = values[0] / static_cast<double>(world_.size());
  if (world_.size() > 1) step.wants_stop = values[1] > 0;
}

Tensor LossQueue::place_of(const StepRecord& record) const {
  return arrivals_.select(0, record.step % arrivals_.size(0));
}

void LossQueue::add(const StepRecord& record, const Tensor& loss, bool wants_stop) {
  Entry entry{{record, wants_stop}};
  const Tensor sums = summed(loss, wants_stop);
  if (sums.device().is_cpu()) {
    read(entry.step, sums);
  } else {
    if (!arrivals_.defined()) arrivals_ = cuda::empty_pinned({lag + 1, sums.numel()});
    cuda::copy_async(place_of(record), sums);
    const cuda::Event end(cuda::Stream::current(sums.device()));
    entry.end = end;
    if (sums.device() == last_device_) entry.start = last_end_;
    // A device's first step ties its clock to the host's.
    if (!entry.start) end.synchronize();
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  entry.step.record.seconds = start_seconds_ + elapsed.count();
  last_device_ = sums.device();
  last_end_ = entry.end;
  entries_.push_back(std::move(entry));
}

std::optional<EndedStep> LossQueue::take(int64_t keep) {
  if (entries_.empty() || (entries_.front().end && std::ssize(entries_) <= keep)) return std::nullopt;
  auto [step, end, start] = entries_.front();
  if (end) {
    if (!end->query()) end->synchronize();
    // Time is measured from step to step, since a float of milliseconds is too coarse for a whole run.
    if (start) step.record.seconds = last_taken_seconds_ + start->elapsed_time(*end) / 1000;
    read(step, place_of(step.record));
  }
  last_taken_seconds_ = step.record.seconds;
  // The entry goes only now, so that no step is lost to an error.
  entries_.pop_front();
  return step;
}

}  // namespace wick::training
