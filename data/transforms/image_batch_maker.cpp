// Batches of transformed images. A pipeline is cut in two. The host or a GpuDecode runs the first steps on
// each image, and a FusedTransform runs the rest as one kernel on the batch's device.
#include <algorithm>
#include <atomic>

#include "wick/data/batch_maker.h"
#include "wick/data/images/pixel_lease.h"
#include "wick/data/transforms/cpu/image_ops.h"
#include "wick/data/transforms/fused_transform.h"
#include "wick/data/transforms/gpu_decode.h"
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

/// The base of both makers.
class ImageMaker : public BatchMaker {
 protected:
  ImageMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype)
      : dataset_(dataset),
        source_(ImageSource::of(dataset_)),
        steps_(Transform::Steps::of(dataset_.transform())),
        device_(device),
        dtype_(dtype) {}

  /// The shape and type in which a pipeline's result is delivered.
  ImageSpec delivered(const ImageSpec& result) const {
    return {result.shape, is_floating(result.dtype) ? dtype_.value_or(result.dtype) : result.dtype};
  }

  /// Room for `count` samples, which is channels-last if they are images.
  static Tensor new_batch(int64_t count, const ImageSpec& sample, const Staging& memory) {
    Shape shape = sample.shape;
    shape.insert(0, count);
    if (shape.size() != 4) return memory(shape, sample.dtype);
    return view::permute(memory({count, shape[2], shape[3], shape[1]}, sample.dtype), {0, 3, 1, 2});
  }

  /// Int64 memory that starts with the labels, and has `extra` more elements for each sample.
  Tensor labels_and_room(const BatchIndices& samples, int64_t extra, const Staging& staging) const {
    Tensor memory = staging({std::ssize(samples.indices) * (1 + extra)}, DType::int64);
    const auto* const all = source_.labels().data<int64_t>();
    std::ranges::transform(samples.indices, memory.data<int64_t>(),
                           [&](int64_t index) { return all[index]; });
    return memory;
  }

  /// On a GPU the labels and the samples' parameters travel in one tensor.
  static SampleParams* params_in(const Tensor& packed) {
    return reinterpret_cast<SampleParams*>(packed.data<int64_t>() + packed.numel() / (1 + params_length));
  }

  Tensor new_batch_on_device(int64_t count, const ImageSpec& sample) const {
    return new_batch(count, sample,
                     [&](const Shape& shape, DType dtype) { return allocate(shape, dtype, device_); });
  }

  Batch finish_with(const FusedTransform& fused, const Tensor& images, const Tensor& packed) const {
    const int64_t count = packed.numel() / (1 + params_length);
    const Tensor batch = new_batch_on_device(count, delivered(fused.output()));
    fused.run(images, view::slice(packed, 0, count, packed.numel()), batch);
    return {batch, view::slice(packed, 0, 0, count)};
  }

  ImageDataset dataset_;
  const ImageSource& source_;
  std::span<const Step> steps_;
  Device device_;
  std::optional<DType> dtype_;
};

/// Makes batches of a set that lies whole on the device, if every step can be fused.
class ResidentMaker final : public ImageMaker {
 public:
  ResidentMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype, FusedTransform fused)
      : ImageMaker(dataset, device, dtype), fused_(std::move(fused)), images_(source_.all_images()) {
    if (device.is_cpu()) return;
    images_ = copy_as(images_, DType::uint8, device);
    // From now on, any stream may read them.
    cuda::Stream::current(device).synchronize();
  }

  std::vector<Tensor> prepare(const BatchIndices& samples, const Staging& staging) const override {
    const int64_t count = std::ssize(samples.indices);
    if (!device_.is_cpu()) {
      const Tensor packed = labels_and_room(samples, params_length, staging);
      choose(samples, params_in(packed));
      return {packed};
    }
    const Tensor all_params = allocate({count, params_length}, DType::int64, {});
    choose(samples, elements<SampleParams>(all_params));
    const Tensor batch = new_batch(count, delivered(fused_.output()), staging);
    fused_.run(images_, all_params, batch);
    return {batch, labels_and_room(samples, 0, staging)};
  }

  Batch finish(std::vector<Tensor> arrived) const override {
    if (device_.is_cpu()) return Batch(std::move(arrived));
    cuda::Stream::current(device_).record_use(images_);
    return finish_with(fused_, images_, arrived[0]);
  }

 private:
  void choose(const BatchIndices& samples, SampleParams* all_params) const {
    for (size_t i = 0; i < samples.indices.size(); ++i) {
      const OwnSequence sequence(samples.keys[i]);
      all_params[i] = fused_.choose(samples.indices[i]);
    }
  }

  FusedTransform fused_;
  Tensor images_;
};

[[noreturn]] void refuse_mixed(const ImageSource& source, int64_t first, const ImageSpec& first_spec,
                               int64_t other, const ImageSpec& other_spec) {
  if (first_spec.dtype != other_spec.dtype) {
    fail(op, "the transform makes {} {} and {} {}, but a batch needs one type", source.name(first),
         first_spec.dtype, source.name(other), other_spec.dtype);
  }
  fail(
      op,
      "after the transform {} is {} and {} is {}, but a batch needs one size; add Resize({{height, width}}), "
      "or Resize(side) and CenterCrop(side) (--image-size)",
      source.name(first), first_spec.shape, source.name(other), other_spec.shape);
}

/// Where the fused steps start when the host sees each image anyway: at ToTensor, so that bytes travel, with
/// any flips just before it. Crops stay on the host, where they are views.
size_t fused_start(std::span<const Step> steps) {
  size_t start = steps.size();
  do {
    if (start == 0 || !FusedTransform::might_take(steps[--start])) return steps.size();
  } while (!is<step::ToTensor>(steps[start]));
  while (start > 0 && is<step::RandomHorizontalFlip, step::RandomVerticalFlip>(steps[start - 1])) --start;
  return start;
}

/// Makes batches of any set, with any pipeline.
class ImageByImageMaker final : public ImageMaker {
 public:
  ImageByImageMaker(const ImageDataset& dataset, Device device, std::optional<DType> dtype,
                    bool decode_on_gpu)
      : ImageMaker(dataset, device, dtype),
        per_image_steps_(steps_.first(fused_start(steps_))),
        fused_steps_(steps_.subspan(per_image_steps_.size())),
        has_lambda_(std::ranges::any_of(steps_, is<step::Lambda>)),
        tries_fusing_(!fused_steps_.empty()) {
    if (!decode_on_gpu || !device.is_cuda() || cuda::settings().deterministic) return;
    if constexpr (WICK_HAS_NVJPEG) gpu_decode_ = make_gpu_decode(source_, per_image_steps_, device);
  }

  std::vector<Tensor> prepare(const BatchIndices& samples, const Staging& staging) const override {
    // The GPU's pixels are not the host's, so a batch that falls back must not make later ones do so.
    if (gpu_decode_ && !cuda::settings().deterministic) {
      if (auto parts = prepare_fused(samples, staging, /*decodes_on_gpu=*/true)) return *std::move(parts);
    }
    if (tries_fusing_) {
      if (auto parts = prepare_fused(samples, staging, /*decodes_on_gpu=*/false)) return *std::move(parts);
      tries_fusing_ = false;
    }
    return prepare_on_host(samples, staging);
  }

  Batch finish(std::vector<Tensor> arrived) const override {
    // Fused steps end in floats, so a batch of bytes has yet to go through them.
    if (fused_steps_.empty() || arrived[0].dtype() != DType::uint8) return Batch(std::move(arrived));
    return finish_with(*FusedTransform::of(fused_steps_, ImageSpec::of(view::select(arrived[0], 0, 0))),
                       arrived[0], arrived[1]);
  }

  bool wants_workers() const override { return !has_lambda_ && !source_.all_images().defined(); }

 private:
  /// Covers the batch with calls of `make(begin, end)`. The first sample is done before the others begin.
  void for_each_range(const BatchIndices& samples, const std::function<void(int64_t, int64_t)>& make) const {
    const int64_t count = std::ssize(samples.indices);
    if (has_lambda_) return make(0, count);
    make(0, 1);
    cpu::parallel_for(count - 1, cpu::parallel_threshold,
                      [&](int64_t begin, int64_t end) { make(begin + 1, end + 1); });
  }

  Tensor transformed(int64_t index, std::span<const Step> steps) const {
    const Tensor stored = source_.image(index);
    return with_image_name(source_, index, [&] { return apply_steps(steps, stored); });
  }

  /// Returns nothing if the per-image steps leave images that do not suit the fused kernel, or that differ in
  /// size, which the other steps may yet mend.
  std::optional<std::vector<Tensor>> prepare_fused(const BatchIndices& samples, const Staging& staging,
                                                   bool decodes_on_gpu) const {
    const int64_t count = std::ssize(samples.indices);
    const bool sends_params = !device_.is_cpu() && !fused_steps_.empty();
    const Tensor packed = labels_and_room(samples, sends_params ? params_length : 0, staging);
    ImageSpec spec{};
    std::optional<FusedTransform> fused;
    Tensor batch;
    std::atomic<bool> is_unfit = false;
    const PlaceImage place = [&](int64_t i, const ImageSpec& image) {
      if (i == 0) {
        spec = image;
        fused = with_image_name(source_, samples.indices[0],
                                [&] { return FusedTransform::of(fused_steps_, spec); });
        if (fused) {
          batch = decodes_on_gpu
                      ? new_batch_on_device(count, spec)
                      : new_batch(count, sends_params ? spec : delivered(fused->output()), staging);
        }
      }
      if (!fused || image != spec) is_unfit = true;
      if (is_unfit) return Tensor();
      if (sends_params) params_in(packed)[i] = fused->choose(i);
      return view::select(batch, 0, i);
    };
    const auto make_on_host = [&](int64_t i) {
      const OwnSequence sequence(samples.keys[i]);
      const PixelLease lease;
      const Tensor image = transformed(samples.indices[i], per_image_steps_);
      if (!image.device().is_cpu()) is_unfit = true;
      const Tensor target = place(i, ImageSpec::of(image));
      if (!target.defined()) return;
      if (sends_params) return copy_into(target, image);
      SampleParams params = fused->choose(0);
      fused->run(view::unsqueeze(with_dense_rows(image), 0),
                 from_blob(&params, {params_length}, {.dtype = DType::int64}), view::unsqueeze(target, 0));
    };
    for_each_range(samples, [&](int64_t begin, int64_t end) {
      if (decodes_on_gpu && !is_unfit) return gpu_decode_(samples, begin, end, place);
      for (int64_t i = begin; i < end && !is_unfit; ++i) make_on_host(i);
    });
    if (is_unfit) return std::nullopt;
    return std::vector{batch, packed};
  }

  std::vector<Tensor> prepare_on_host(const BatchIndices& samples, const Staging& staging) const {
    ImageSpec spec{};
    Tensor batch;
    for_each_range(samples, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const OwnSequence sequence(samples.keys[i]);
        const PixelLease lease;
        const Tensor image = transformed(samples.indices[i], steps_);
        if (i == 0) {
          spec = ImageSpec::of(image);
          batch = new_batch(std::ssize(samples.indices), delivered(spec), staging);
        }
        if (ImageSpec::of(image) != spec)
          refuse_mixed(source_, samples.indices[0], spec, samples.indices[i], ImageSpec::of(image));
        copy_into(view::select(batch, 0, i), image);
      }
    });
    return {batch, labels_and_room(samples, 0, staging)};
  }

  std::span<const Step> per_image_steps_;
  std::span<const Step> fused_steps_;
  bool has_lambda_;
  /// Both ways give the same bits, so it does not matter which batch clears this.
  mutable std::atomic<bool> tries_fusing_;
  GpuDecode gpu_decode_;
};

/// Follows each image whose shape is known through the steps, as far as the first Lambda.
void check_shapes(const ImageSource& source, std::span<const Step> steps, std::span<const int64_t> indices,
                  bool share_batches) {
  const std::span<const Step> foreseeable(steps.begin(), std::ranges::find_if(steps, is<step::Lambda>));
  if (source.all_images().defined()) indices = indices.first(std::min<size_t>(indices.size(), 1));
  std::optional<std::pair<int64_t, ImageSpec>> first;
  std::optional<Shape> previous;
  for (const int64_t index : indices) {
    const std::optional<Shape> shape = source.shape(index);
    if (!shape || shape == previous) continue;
    previous = shape;
    ImageSpec spec{*shape, DType::uint8};
    for (const Step& step : foreseeable)
      spec = with_image_name(source, index, [&] { return output_spec(step, spec); });
    if (!share_batches || foreseeable.size() < steps.size()) continue;
    if (!first) first = {index, spec};
    if (spec != first->second) refuse_mixed(source, first->first, first->second, index, spec);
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
  check_shapes(source, steps, indices, share_batches);
  if (const Tensor images = source.all_images(); images.defined()) {
    std::optional<FusedTransform> fused =
        FusedTransform::of(steps, {{images.size(1), images.size(2), images.size(3)}, DType::uint8});
    if (fused && kernels<FusedKernels>(device).has_room(device, images.numel()))
      return std::make_unique<ResidentMaker>(dataset, device, dtype, *std::move(fused));
  }
  return std::make_unique<ImageByImageMaker>(dataset, device, dtype, decode_on_gpu);
}

}  // namespace wick::data
