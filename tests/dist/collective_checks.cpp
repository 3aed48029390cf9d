#include "tests/dist/collective_checks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/support/expect.h"
#include "wick/tensor/check.h"
#include "wick/tensor/creation.h"

namespace wick::test {
namespace {

using dist::ReduceOp;
using dist::Work;
using dist::World;
using Values = std::vector<double>;

/// What each rank holds, and what the collectives must make of it. Sums are exact in every type.
struct Case {
  Values of(int64_t rank, int64_t count) const {
    Values values(count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t scrambled = (i * i + 7 * rank * (i + 2) + 3 * i) % 31;
      values[i] = static_cast<double>(dtype == DType::boolean ? scrambled % 2
                                      : dtype == DType::uint8 ? scrambled
                                                              : scrambled - 15);
    }
    return values;
  }

  Values reduced(ReduceOp op, int64_t count) const {
    Values result = of(0, count);
    for (int64_t rank = 1; rank < world.size(); ++rank) {
      std::ranges::transform(result, of(rank, count), result.begin(), [&](double a, double b) {
        if (op == ReduceOp::min) return std::min(a, b);
        return op == ReduceOp::max || dtype == DType::boolean ? std::max(a, b) : a + b;
      });
    }
    for (double& value : result) value /= op == ReduceOp::avg ? static_cast<double>(world.size()) : 1;
    return result;
  }

  Values gathered(int64_t count) const {
    Values result;
    for (int64_t rank = 0; rank < world.size(); ++rank)
      std::ranges::copy(of(rank, count), back_inserter(result));
    return result;
  }

  Values scattered(ReduceOp op, int64_t count) const {
    const Values whole = reduced(op, count * world.size());
    return {whole.begin() + world.rank() * count, whole.begin() + (world.rank() + 1) * count};
  }

  Tensor own(const Shape& shape) const {
    return tensor(of(world.rank(), shape.numel()), {.dtype = dtype, .device = world.device()}).reshape(shape);
  }
  Tensor blank(const Shape& shape) const { return ones(shape, {.dtype = dtype, .device = world.device()}); }

  const World& world;
  DType dtype;
};

/// Collects started calls, so that asynchronous ones are all in flight before the first is waited for.
class Expectations {
 public:
  void add(std::string what, const Work& work, const Tensor& result, Values expected, bool is_exact = true) {
    entries_.push_back({std::move(what), work, result, std::move(expected), is_exact});
  }

  void check() const {
    for (const auto& [what, work, result, expected, is_exact] : entries_) {
      SCOPED_TRACE(what);
      work.wait();
      if (is_exact) {
        EXPECT_EQ(result.to_vector<double>(), expected);
      } else {
        expect_close(result, tensor(expected).reshape(result.shape()));
      }
    }
  }

 private:
  struct Entry {
    std::string what;
    Work work;
    Tensor result;
    Values expected;
    bool is_exact;
  };
  std::vector<Entry> entries_;
};

std::vector<DType> types_of(const World& world) {
  std::vector<DType> types{DType::boolean, DType::uint8, DType::int64, DType::bfloat16, DType::float32};
  if (world.device().is_cpu()) types.push_back(DType::float64);
  return types;
}

std::vector<ReduceOp> ops_of(DType dtype) {
  std::vector<ReduceOp> ops{ReduceOp::sum, ReduceOp::min, ReduceOp::max};
  if (is_floating(dtype)) ops.push_back(ReduceOp::avg);
  return ops;
}

void start_all_reduce(const Case& c, ReduceOp op, int64_t length, bool async_op, Expectations& expected) {
  const Tensor values = c.own({length});
  expected.add(fmt::format("all_reduce of {} [{}] with op {}", c.dtype, length, static_cast<int>(op)),
               c.world.all_reduce(values, {op, async_op}), values, c.reduced(op, length),
               op != ReduceOp::avg);
}

void start_reductions(const Case& c, int64_t length, bool async_op, Expectations& expected) {
  for (const ReduceOp op : ops_of(c.dtype)) {
    start_all_reduce(c, op, length, async_op, expected);
    const Tensor part = c.blank({length});
    const Tensor whole = c.own({length * c.world.size()});
    const Work work = c.world.reduce_scatter(part, whole, {op, async_op});
    expected.add(fmt::format("reduce_scatter with op {}", static_cast<int>(op)), work, part,
                 c.scattered(op, length), op != ReduceOp::avg);
    expected.add("reduce_scatter's input", work, whole, c.of(c.world.rank(), whole.numel()));
  }
}

void start_copies(const Case& c, int64_t length, bool async_op, Expectations& expected) {
  const World& world = c.world;
  for (int64_t source = 0; source < world.size(); ++source) {
    const Tensor values = c.own({length});
    expected.add(fmt::format("broadcast from {}", source), world.broadcast(values, source, {async_op}),
                 values, c.of(source, length));
  }
  const Tensor whole = c.blank({world.size(), length});
  expected.add("all_gather", world.all_gather(whole, c.own({length}), {async_op}), whole, c.gathered(length));

  for (int64_t source = 0; world.size() > 1 && source < world.size(); ++source) {
    const int64_t destination = (source + 1) % world.size();
    const Tensor values = c.own({length});
    if (world.rank() == source)
      expected.add("send", world.send(values, destination, {async_op}), values, c.of(source, length));
    if (world.rank() == destination)
      expected.add("recv", world.recv(values, source, {async_op}), values, c.of(source, length));
  }
}

/// The same values in other memory.
std::vector<Tensor> layouts_of(const Tensor& values) {
  Shape wide = values.shape();
  wide[-1] *= 2;
  const Tensor spaced =
      zeros(wide, {.dtype = values.dtype(), .device = values.device()}).slice(-1, 1, wide[-1], 2);
  return {values.clone(), values.contiguous(MemoryFormat::channels_last),
          values.transpose(0, 3).contiguous().transpose(0, 3), spaced.copy_(values)};
}

}  // namespace

void check_values(const World& world) {
  for (const DType dtype : types_of(world)) {
    for (const int64_t length : std::set<int64_t>{0, 1, world.size() - 1, 4 * world.size() + 1}) {
      for (const bool async_op : {false, true}) {
        SCOPED_TRACE(fmt::format("{} [{}], async_op {}", dtype, length, async_op));
        Expectations expected;
        start_reductions({world, dtype}, length, async_op, expected);
        start_copies({world, dtype}, length, async_op, expected);
        world.barrier({async_op}).wait();
        expected.check();
      }
    }
  }
}

void check_all_reduce(const World& world, int64_t length) {
  Expectations expected;
  for (const DType dtype : types_of(world)) {
    const Case c{world, dtype};
    for (const ReduceOp op : ops_of(dtype)) start_all_reduce(c, op, length, length % 2 == 0, expected);
  }
  expected.check();
}

void check_layouts(const World& world) {
  const Case c{world, DType::float32};
  const Shape part{2, 3, 2, 2};
  const Shape whole{2 * world.size(), 3, 2, 2};
  const int64_t count = part.numel();
  const int64_t last = world.size() - 1;
  Expectations expected;
  for (size_t i = 0; i < layouts_of(c.own(part)).size(); ++i) {
    const auto name = [&](std::string_view what) { return fmt::format("{} in layout {}", what, i); };
    const Tensor summed = layouts_of(c.own(part))[i];
    expected.add(name("all_reduce"), world.all_reduce(summed), summed, c.reduced(ReduceOp::sum, count));
    const Tensor copied = layouts_of(c.own(part))[i];
    expected.add(name("broadcast"), world.broadcast(copied, last), copied, c.of(last, count));
    const Tensor passed = layouts_of(c.own(part))[i];
    if (last > 0 && world.rank() == last) world.send(passed, 0);
    if (last > 0 && world.rank() == 0)
      expected.add(name("recv"), world.recv(passed, last), passed, c.of(last, count));

    for (const Tensor& output : layouts_of(c.blank(whole)))
      expected.add(name("all_gather"), world.all_gather(output, layouts_of(c.own(part))[i]), output,
                   c.gathered(count));
    for (const Tensor& input : layouts_of(c.own(whole))) {
      const Tensor output = layouts_of(c.blank(part))[i];
      expected.add(name("reduce_scatter"), world.reduce_scatter(output, input), output,
                   c.scattered(ReduceOp::sum, count));
    }
  }

  const Tensor number = c.own({});
  expected.add("no dimensions", world.all_reduce(number), number, c.reduced(ReduceOp::sum, 1));
  const Tensor table = c.blank({world.size(), count});
  const Tensor own_row = table.select(0, world.rank()).copy_(c.own({count}));
  expected.add("all_gather in place", world.all_gather(table, own_row), table, c.gathered(count));
  const Tensor terms = c.own({world.size(), count});
  const Tensor sums = terms.select(0, world.rank());
  expected.add("reduce_scatter in place", world.reduce_scatter(sums, terms), sums,
               c.scattered(ReduceOp::sum, count));
  expected.check();
}

void check_same_bits(const World& world, int64_t length) {
  const auto term = [](int64_t rank, int64_t i) {
    return static_cast<float>(std::sin(static_cast<double>(i * (rank + 1) + rank)));
  };
  std::vector<float> own(length);
  Values exact(length);
  for (int64_t i = 0; i < length; ++i) {
    own[i] = term(world.rank(), i);
    for (int64_t rank = 0; rank < world.size(); ++rank) exact[i] += term(rank, i);
  }

  const Tensor first = tensor(own, {.device = world.device()});
  const Tensor second = first.clone();
  world.all_reduce(first);
  world.all_reduce(second);
  world.broadcast(second, 0);
  expect_close(first, tensor(exact));
  expect_same(first, second);
}

}  // namespace wick::test
