#include "wick/data/sets/cifar_batch.h"

#include <algorithm>

#include "wick/tensor/cpu/parallel.h"
#include "wick/tensor/io/pickle.h"

namespace wick::data {
namespace {

constexpr int64_t plane = cifar_side * cifar_side;

/// Interleaves `count` images of three planes each, which start `stride` bytes apart.
void interleave(const uint8_t* planes, int64_t stride, int64_t count, uint8_t* images) {
  cpu::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      const uint8_t* __restrict from = planes + i * stride;
      uint8_t* __restrict to = images + i * cifar_image_bytes;
      for (int64_t p = 0; p < plane; ++p) {
        to[3 * p] = from[p];
        to[3 * p + 1] = from[plane + p];
        to[3 * p + 2] = from[2 * plane + p];
      }
    }
  });
}

void read_records(io::Cursor& file, int64_t record_bytes, std::span<int64_t> labels, uint8_t* images) {
  // So few records are still in the cache when they are interleaved.
  constexpr int64_t records_at_once = 64;
  const int64_t label_bytes = record_bytes - cifar_image_bytes;
  std::vector<uint8_t> records(records_at_once * record_bytes);
  for (int64_t first = 0; first < std::ssize(labels); first += records_at_once) {
    const int64_t count = std::min(records_at_once, std::ssize(labels) - first);
    file.read(records.data(), count * record_bytes);
    for (int64_t i = 0; i < count; ++i) labels[first + i] = records[i * record_bytes + label_bytes - 1];
    interleave(records.data() + label_bytes, record_bytes, count, images + first * cifar_image_bytes);
  }
}

void read_dictionary(io::Cursor& file, const char* labels_key, std::span<int64_t> labels, uint8_t* images) {
  const io::Pickle pickle(file);
  const auto entry = [&](const char* key) {
    const io::Object* object = pickle.root().find(key);
    if (object == nullptr) file.refuse("its pickle has no entry '{}', so it is not a batch of this set", key);
    return pickle.to_tensor(*object, key);
  };
  const Tensor given = entry(labels_key);
  const Tensor data = entry("data");
  const int64_t count = std::ssize(labels);
  if (data.dtype() != DType::uint8 || data.shape() != Shape{count, cifar_image_bytes}) {
    file.refuse("its images are {} {}, but must be uint8 [{}, {}]; fetch it again", data.dtype(),
                data.shape(), count, cifar_image_bytes);
  }
  if ((given.dtype() != DType::int64 && given.dtype() != DType::uint8) || given.shape() != Shape{count})
    file.refuse("its labels are {} {}, but must be {} integers", given.dtype(), given.shape(), count);
  std::ranges::copy(given.to(DType::int64).to_vector<int64_t>(), labels.begin());
  interleave(data.data<uint8_t>(), cifar_image_bytes, count, images);
}

}  // namespace

void read_cifar_batch(io::Cursor file, int64_t classes, std::span<int64_t> labels, uint8_t* images) {
  // CIFAR-100 has a coarse label before the fine one.
  const bool has_two_labels = classes == 100;
  const int64_t record_bytes = cifar_image_bytes + (has_two_labels ? 2 : 1);
  const int64_t binary_bytes = std::ssize(labels) * record_bytes;
  const int64_t size = file.left();

  // A member of an archive cannot be read twice, so the first byte is put back by hand.
  const char first = size == 0 ? '\0' : file.number<char>();
  io::Cursor whole = file.derived(size, [&](int64_t offset, void* destination, int64_t bytes) {
    auto* next = static_cast<char*>(destination);
    if (offset == 0) *next++ = first;
    file.read(next, offset == 0 ? bytes - 1 : bytes);
  });

  // No label is any of the bytes that a pickled dictionary starts with.
  if (first == '\x80' || first == '(' || first == '}') {
    // The wordiest protocol takes six bytes for one.
    if (size > 8 * binary_bytes) file.refuse("it has {} bytes, far more than a batch; fetch it again", size);
    read_dictionary(whole, has_two_labels ? "fine_labels" : "labels", labels, images);
  } else if (size == binary_bytes) {
    read_records(whole, record_bytes, labels, images);
  } else {
    file.refuse("it has {} bytes, but its {} images take {}; fetch it again", size, labels.size(),
                binary_bytes);
  }

  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0 || labels[i] >= classes)
      file.refuse("image {} has the label {}, but labels go from 0 to {}", i, labels[i], classes - 1);
  }
}

}  // namespace wick::data
