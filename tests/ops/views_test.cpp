#include "tests/support/suite.h"
#include "wick/ops/binary.h"
#include "wick/ops/index.h"
#include "wick/ops/reshape.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Views);

TEST_P(Views, Reshaping) {
  check("views/reshape", [](Inputs in) { return in[0].reshape({3, -1, 2}); });
  check("views/reshape_to_no_dims", [](Inputs in) { return in[0].reshape({}); });
  check("views/squeeze", [](Inputs in) { return in[0].squeeze(); });
  check("views/squeeze_dims", [](Inputs in) { return in[0].squeeze({1, -2}); });
  check("views/unsqueeze", [](Inputs in) { return in[0].unsqueeze(-1).unsqueeze(0); });
  check("views/flatten", [](Inputs in) { return flatten(in[0]); });
  check("views/flatten_batch", [](Inputs in) { return flatten(in[0], 1); });
  check("views/flatten_middle", [](Inputs in) { return flatten(in[0], 1, -2); });
}

TEST_P(Views, Striding) {
  check("views/permute", [](Inputs in) { return in[0].permute({2, 0, -1, 1}); });
  check("views/transpose", [](Inputs in) { return in[0].transpose(0, -1); });
  check("views/slice", [](Inputs in) { return in[0].slice(1, 1, -1, 2); });
  check("views/slice_to_the_end", [](Inputs in) { return in[0].slice(-1, -2); });
  check("views/slice_out_of_range",
        [](Inputs in) { return cat({in[0].slice(0, -9, 9), in[0].slice(0, 7, 9), in[0].slice(0, 2, 1)}); });
  check("views/overlapping_slices", [](Inputs in) { return in[0].slice(0, 1) * in[0].slice(0, 0, -1); });
  check("views/select", [](Inputs in) { return in[0].select(-1, -2); });
  check("views/expand", [](Inputs in) { return in[0].expand({2, -1, 4}); });
  check("views/expand_to_nothing", [](Inputs in) { return in[0].expand({0, 3}); });
  check("views/chain", [](Inputs in) {
    return in[0].permute({2, 0, 1}).slice(0, 1).select(1, 1).unsqueeze(1).expand({-1, 2, -1}).reshape({-1});
  });
}

TEST_P(Views, ShareMemory) {
  const Tensor x = zeros({2, 1, 3}, target().options());
  for (const Tensor& view : {x.reshape({6}), x.permute({2, 0, 1}), x.transpose(0, 2), x.slice(2, 0, 3, 2),
                             x.select(0, 0), x.expand({2, 5, 3}), x.squeeze(), x.unsqueeze(0), flatten(x)}) {
    x.add_(1);
    expect_same(view, full(view.shape(), x.max().item()));
  }
}

TEST_P(Views, Copies) {
  check("views/copy", [](Inputs in) { return in[0].clone(); });
  check("views/copy", [](Inputs in) { return in[0].contiguous(); });
  check("views/copy", [](Inputs in) { return in[0].contiguous(MemoryFormat::channels_last); });
  check("views/copy", [](Inputs in) { return in[0].to(Device::cpu()).to(in[0].device()); });
}

TEST_P(Views, ConversionsCopyOnlyWhenTheyMust) {
  const Tensor x = zeros({2, 3, 4, 5}, target().options());
  const Tensor channels_last = x.contiguous(MemoryFormat::channels_last);
  EXPECT_EQ(channels_last.strides(), (Shape{60, 1, 15, 3}));
  EXPECT_EQ(channels_last.clone().strides(), channels_last.strides());
  EXPECT_EQ(channels_last.to(DType::int64).strides(), channels_last.strides());
  EXPECT_EQ(channels_last.contiguous().strides(), x.strides());
  for (const Tensor& same : {x.to(x.dtype()), x.to(x.device()), x.contiguous()})
    EXPECT_EQ(same.data_ptr(), x.data_ptr());
  EXPECT_NE(x.clone().data_ptr(), x.data_ptr());
}

TEST_P(Views, Casts) {
  check("views/to_float32", [](Inputs in) { return in[0].to(DType::float32); });
  check("views/to_int64", [](Inputs in) { return in[0].to(DType::int64); });
  check("views/to_uint8", [](Inputs in) { return in[0].to(DType::uint8); });
  check("views/to_bool", [](Inputs in) { return in[0].to(DType::boolean); });
  const StateDict rounding = fixture("views/to_bfloat16");
  expect_same(rounding.at("in").to(target().device).to(DType::bfloat16), rounding.at("out"));
}

TEST_P(Views, Joins) {
  check("views/cat", [](Inputs in) { return cat(in, 1); });
  check("views/cat_same_twice", [](Inputs in) { return cat({in[0], in[0]}); });
  check("views/stack", [](Inputs in) { return stack(in, -1); });
}

WICK_TARGET_SUITE(Indexing, Variant::deterministic);

TEST_P(Indexing, GatherAndIndexSelect) {
  check("views/gather", [](Inputs in) { return gather(in[0], 1, in[1]); });
  check("views/gather_last", [](Inputs in) { return gather(in[0], -1, in[1]); });
  check("views/gather_large",
        [](Inputs in) { return gather(in[0], 0, (in[1].to(DType::float32) + 2).to(DType::int64)); });
  check("views/index_select", [](Inputs in) { return index_select(in[0], 1, in[1]); });
  check("views/index_select_rows", [](Inputs in) { return index_select(in[0], 0, in[1]); });
}

TEST(Subscript, IsAViewThatCannotBeAssignedTo) {
  const Tensor x = zeros({3, 2});
  x[-1][0].fill_(5);
  EXPECT_EQ(x.to_vector<float>(), std::vector<float>({0, 0, 0, 0, 5, 0}));
  expect_error([&] { (void)x[3]; }, "out of range");
  static_assert(!std::is_assignable_v<decltype(x[0]), Tensor>);
}

}  // namespace
}  // namespace wick::test
