// Batches of transformed images. A pipeline is cut in two: a head, which the host or a GpuHead runs on each
// image, and a Tail, which one kernel runs on the batch's device.
#include <algorithm>
#include <atomic>

#include "wick/data/batch_maker.h"
#include "wick/data/image_source.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/gpu_head.h"
#include "wick/data/transforms/naming.h"
#include "wick/data/transforms/tail.h"
#include "wick/tensor/check.h"
#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/creation.h"
#include "wick/tensor/cuda.h"
#include "wick/tensor/generator.h"
#include "wick/tensor/layout.h"
#include "wick/tensor/view.h"

namespace wick::data {
namespace {

constexpr std::string_view op = "Loader";

/// What both makers know and do.
class ImageMaker : public BatchMaker {
 protected:
  ImageMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype)
      : dataset_(dataset),
        source_(ImageSource::of(dataset_)),
        steps_(Transform::Steps::of(dataset_.transform())),
        device_(device),
        dtype_(dtype) {}

  /// The form in which a pipeline's result is delivered.
  Form delivered(const Form& result) const {
    return {result.shape, is_floating(result.dtype) ? dtype_.value_or(result.dtype) : result.dtype};
  }

  /// Room for `count` samples, which is channels-last if they are images.
  static Tensor new_batch(int64_t count, const Form& sample, const Staging& memory) {
    Shape shape = sample.shape;
    shape.insert(0, count);
    if (shape.size() != 4) return memory(shape, sample.dtype);
    return view::permute(memory({count, shape[2], shape[3], shape[1]}, sample.dtype), {0, 3, 1, 2});
  }

  /// Int64 memory that starts with the labels, and has `extra` more elements for each sample.
  Tensor labels_and_room(const Order& order, int64_t extra, const Staging& staging) const {
    Tensor memory = staging({std::ssize(order.indices) * (1 + extra)}, DType::int64);
    const auto* const all = source_.labels().data<int64_t>();
    std::ranges::transform(order.indices, memory.data<int64_t>(), [&](int64_t index) { return all[index]; });
    return memory;
  }

  /// On a GPU the labels and choices travel as one parcel.
  static Choice* choices_in(const Tensor& parcel) {
    return reinterpret_cast<Choice*>(parcel.data<int64_t>() + parcel.numel() / (1 + choice_length));
  }

  Tensor new_batch_on_device(int64_t count, const Form& sample) const {
    return new_batch(count, sample,
                     [&](const Shape& shape, DType dtype) { return allocate(shape, dtype, device_); });
  }

  Batch finish_with(const Tail& tail, const Tensor& images, const Tensor& parcel) const {
    const int64_t count = parcel.numel() / (1 + choice_length);
    const Tensor batch = new_batch_on_device(count, delivered(tail.output()));
    tail.run(images, view::slice(parcel, 0, count, parcel.numel()), batch);
    return {batch, view::slice(parcel, 0, 0, count)};
  }

  ImageDataset dataset_;
  const ImageSource& source_;
  std::span<const Step> steps_;
  Device device_;
  std::optional<DType> dtype_;
};

/// For a set that lies whole on the device, with a pipeline that is all tail.
class ResidentMaker final : public ImageMaker {
 public:
  ResidentMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype, Tail tail)
      : ImageMaker(dataset, device, dtype), tail_(std::move(tail)), images_(source_.all_images()) {
    if (device.is_cpu()) return;
    images_ = copy_as(images_, DType::uint8, device);
    // From now on, any stream may read them.
    cuda::Stream::current(device).synchronize();
  }

  std::vector<Tensor> prepare(const Order& order, const Staging& staging) const override {
    const int64_t count = std::ssize(order.indices);
    if (!device_.is_cpu()) {
      const Tensor parcel = labels_and_room(order, choice_length, staging);
      choose(order, choices_in(parcel));
      return {parcel};
    }
    const Tensor choices = allocate({count, choice_length}, DType::int64, {});
    choose(order, elements<Choice>(choices));
    const Tensor batch = new_batch(count, delivered(tail_.output()), staging);
    tail_.run(images_, choices, batch);
    return {batch, labels_and_room(order, 0, staging)};
  }

  Batch finish(std::vector<Tensor> arrived) const override {
    if (device_.is_cpu()) return Batch(std::move(arrived));
    cuda::Stream::current(device_).record_use(images_);
    return finish_with(tail_, images_, arrived[0]);
  }

 private:
  void choose(const Order& order, Choice* choices) const {
    for (size_t i = 0; i < order.indices.size(); ++i) {
      const OwnSequence sequence(order.keys[i]);
      choices[i] = tail_.choose(order.indices[i]);
    }
  }

  Tail tail_;
  Tensor images_;
};

[[noreturn]] void refuse_mixed(const ImageSource& source, int64_t first, const Form& first_form,
                               int64_t other, const Form& other_form) {
  if (first_form.dtype != other_form.dtype) {
    fail(op, "the transform makes {} {} and {} {}, but a batch needs one type", source.name(first),
         first_form.dtype, source.name(other), other_form.dtype);
  }
  fail(
      op,
      "after the transform {} is {} and {} is {}, but a batch needs one size; add Resize({{height, width}}), "
      "or Resize(side) and CenterCrop(side) (--image-size)",
      source.name(first), first_form.shape, source.name(other), other_form.shape);
}

bool is_lambda(const Step& step) { return is<step::Lambda>(step); }

/// Where the tail starts when the host sees each image anyway: at ToTensor, so that bytes travel, with any
/// flips just before it. Crops stay in the head, where they are views.
size_t tail_start(std::span<const Step> steps) {
  size_t start = steps.size();
  do {
    if (start == 0 || !Tail::might_take(steps[--start])) return steps.size();
  } while (!is<step::ToTensor>(steps[start]));
  while (start > 0 && is<step::RandomHorizontalFlip>(steps[start - 1])) --start;
  return start;
}

/// For any set and pipeline.
class ImageByImageMaker final : public ImageMaker {
 public:
  ImageByImageMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype,
                    bool decode_on_gpu)
      : ImageMaker(dataset, device, dtype),
        head_(steps_.first(tail_start(steps_))),
        rest_(steps_.subspan(head_.size())),
        has_lambda_(std::ranges::any_of(steps_, is_lambda)),
        tries_tail_(!rest_.empty()) {
    if (!decode_on_gpu || !device.is_cuda() || cuda::settings().deterministic) return;
    if constexpr (WICK_HAS_NVJPEG) gpu_head_ = gpu_head(source_, head_, device);
  }

  std::vector<Tensor> prepare(const Order& order, const Staging& staging) const override {
    // The GPU's pixels are not the host's, so no batch may decide this for a later one.
    if (gpu_head_ && !cuda::settings().deterministic) {
      if (auto parts = with_gpu_head(order, staging)) return *std::move(parts);
    }
    if (tries_tail_) {
      if (auto parts = with_tail(order, staging)) return *std::move(parts);
      tries_tail_ = false;
    }
    return without_tail(order, staging);
  }

  Batch finish(std::vector<Tensor> arrived) const override {
    // A pipeline with a tail ends in floats, so bytes are unfinished.
    if (rest_.empty() || arrived[0].dtype() != DType::uint8) return Batch(std::move(arrived));
    return finish_with(*Tail::of(rest_, Form::of(view::select(arrived[0], 0, 0))), arrived[0], arrived[1]);
  }

  bool wants_workers() const override { return !has_lambda_ && !source_.all_images().defined(); }

 private:
  /// Calls `take(i, image)` with each sample after `steps`, within the sample's random sequence. The first
  /// call ends before the others begin.
  void for_each_image(const Order& order, std::span<const Step> steps,
                      const std::function<void(int64_t, const Tensor&)>& take,
                      const std::atomic<bool>& stop) const {
    const auto make = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end && !stop; ++i) {
        const OwnSequence sequence(order.keys[i]);
        const Tensor stored = source_.image(order.indices[i]);
        take(i, naming(source_, order.indices[i], [&] { return apply_steps(steps, stored); }));
      }
    };
    const int64_t count = std::ssize(order.indices);
    if (has_lambda_) return make(0, count);
    make(0, 1);
    cpu::parallel_for(count - 1, cpu::parallel_threshold,
                      [&](int64_t begin, int64_t end) { make(begin + 1, end + 1); });
  }

  /// Nothing if the heads' results do not suit the kernel, or differ in size, which the other steps may yet
  /// mend.
  std::optional<std::vector<Tensor>> with_tail(const Order& order, const Staging& staging) const {
    const int64_t count = std::ssize(order.indices);
    const Tensor parcel = labels_and_room(order, device_.is_cpu() ? 0 : choice_length, staging);
    Form form{};
    std::optional<Tail> tail;
    Tensor batch;
    std::atomic<bool> is_unfit = false;
    const auto take = [&](int64_t i, const Tensor& image) {
      if (i == 0) {
        form = Form::of(image);
        tail = naming(source_, order.indices[0], [&] { return Tail::of(rest_, form); });
        if (tail) batch = new_batch(count, device_.is_cpu() ? delivered(tail->output()) : form, staging);
      }
      if (!tail || Form::of(image) != form || !image.device().is_cpu()) {
        is_unfit = true;
      } else if (device_.is_cpu()) {
        Choice choice = tail->choose(0);
        tail->run(view::unsqueeze(with_dense_rows(image), 0),
                  from_blob(&choice, {choice_length}, {.dtype = DType::int64}),
                  view::slice(batch, 0, i, i + 1));
      } else {
        choices_in(parcel)[i] = tail->choose(i);
        copy_into(view::select(batch, 0, i), image);
      }
    };
    for_each_image(order, head_, take, is_unfit);
    if (is_unfit) return std::nullopt;
    return std::vector{batch, parcel};
  }

  /// Nothing in the same cases.
  std::optional<std::vector<Tensor>> with_gpu_head(const Order& order, const Staging& staging) const {
    const int64_t count = std::ssize(order.indices);
    const Tensor parcel = labels_and_room(order, rest_.empty() ? 0 : choice_length, staging);
    Form form{};
    std::optional<Tail> tail;
    Tensor batch;
    std::atomic<bool> is_unfit = false;
    const PlaceImage place = [&](int64_t i, const Form& image) {
      if (i == 0) {
        form = image;
        tail = naming(source_, order.indices[0], [&] { return Tail::of(rest_, form); });
        if (tail) batch = new_batch_on_device(count, form);
      }
      if (!tail || image != form) is_unfit = true;
      if (is_unfit) return Tensor();
      if (!rest_.empty()) choices_in(parcel)[i] = tail->choose(i);
      return view::select(batch, 0, i);
    };
    gpu_head_(order, 0, 1, place);
    if (is_unfit) return std::nullopt;
    cpu::parallel_for(count - 1, cpu::parallel_threshold,
                      [&](int64_t begin, int64_t end) { gpu_head_(order, begin + 1, end + 1, place); });
    if (is_unfit) return std::nullopt;
    return std::vector{batch, parcel};
  }

  std::vector<Tensor> without_tail(const Order& order, const Staging& staging) const {
    Form form{};
    Tensor batch;
    const auto take = [&](int64_t i, const Tensor& image) {
      if (i == 0) {
        form = Form::of(image);
        batch = new_batch(std::ssize(order.indices), delivered(form), staging);
      }
      if (Form::of(image) != form)
        refuse_mixed(source_, order.indices[0], form, order.indices[i], Form::of(image));
      copy_into(view::select(batch, 0, i), image);
    };
    for_each_image(order, steps_, take, false);
    return {batch, labels_and_room(order, 0, staging)};
  }

  std::span<const Step> head_;
  std::span<const Step> rest_;
  bool has_lambda_;
  /// Both ways give the same bits, so it does not matter which batch clears this.
  mutable std::atomic<bool> tries_tail_;
  GpuHead gpu_head_;
};

/// Follows each image whose shape is known through the steps, as far as the first Lambda.
void check_forms(const ImageSource& source, std::span<const Step> steps, std::span<const int64_t> indices,
                 bool share_batches) {
  const std::span<const Step> foreseeable(steps.begin(), std::ranges::find_if(steps, is_lambda));
  if (source.all_images().defined()) indices = indices.first(std::min<size_t>(indices.size(), 1));
  std::optional<std::pair<int64_t, Form>> first;
  std::optional<Shape> previous;
  for (const int64_t index : indices) {
    const std::optional<Shape> shape = source.shape(index);
    if (!shape || shape == previous) continue;
    previous = shape;
    Form form{*shape, DType::uint8};
    for (const Step& step : foreseeable) form = naming(source, index, [&] { return form_after(step, form); });
    if (!share_batches || foreseeable.size() < steps.size()) continue;
    if (!first) first = {index, form};
    if (form != first->second) refuse_mixed(source, first->first, first->second, index, form);
  }
}

}  // namespace

std::unique_ptr<BatchMaker> image_batch_maker(const ImageDataset& dataset, std::span<const int64_t> indices,
                                              Device device, std::optional<DType> dtype, bool share_batches,
                                              bool decode_on_gpu) {
  require_available(device);
  if (dtype && !is_floating(*dtype)) fail(op, "dtype is {}, but a floating type is expected", *dtype);
  if (dtype == DType::float64 && !device.is_cpu())
    fail(op, "dtype is float64 and the device is {}, but only the CPU has float64: use float32", device);
  const ImageSource& source = ImageSource::of(dataset);
  const std::span<const Step> steps = Transform::Steps::of(dataset.transform());
  check_forms(source, steps, indices, share_batches);
  if (const Tensor images = source.all_images(); images.defined()) {
    std::optional<Tail> tail =
        Tail::of(steps, {{images.size(1), images.size(2), images.size(3)}, DType::uint8});
    if (tail && kernels<TailKernels>(device).has_room(device, images.numel()))
      return std::make_unique<ResidentMaker>(dataset, device, dtype, *std::move(tail));
  }
  return std::make_unique<ImageByImageMaker>(dataset, device, dtype, decode_on_gpu);
}

}  // namespace wick::data
