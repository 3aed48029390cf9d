// The numbers and their layout are what PyTorch 2.10 prints.
#include <gtest/gtest.h>
#include <wick/wick.h>

#include <cmath>
#include <sstream>

namespace wick {
namespace {

TEST(Print, ChoosesOneNotation) {
  EXPECT_EQ(to_string(tensor({1., 200.})), "tensor([  1., 200.])");
  EXPECT_EQ(to_string(tensor({1e-6, 1.})), "tensor([1.0000e-06, 1.0000e+00])");
  EXPECT_EQ(to_string(tensor({NAN, 1.5, -INFINITY})), "tensor([   nan, 1.5000,   -inf])");
  EXPECT_EQ(to_string(full({}, 2.5)), "tensor(2.5000)");
}

TEST(Print, NestsDimensions) {
  EXPECT_EQ(to_string(tensor({1.5, 30, -2.25, 4}).reshape({2, 2}).transpose(0, 1)),
            "tensor([[ 1.5000, -2.2500],\n"
            "        [30.0000,  4.0000]])");
  EXPECT_EQ(to_string(arange(12).reshape({2, 2, 3})),
            "tensor([[[ 0,  1,  2],\n"
            "         [ 3,  4,  5]],\n\n"
            "        [[ 6,  7,  8],\n"
            "         [ 9, 10, 11]]])");
}

TEST(Print, WrapsLongRows) {
  EXPECT_EQ(to_string(arange(30.0)),
            "tensor([ 0.,  1.,  2.,  3.,  4.,  5.,  6.,  7.,  8.,  9., 10., 11., 12., 13.,\n"
            "        14., 15., 16., 17., 18., 19., 20., 21., 22., 23., 24., 25., 26., 27.,\n"
            "        28., 29.])");
}

TEST(Print, SummarisesLargeTensors) {
  EXPECT_EQ(to_string(arange(2000).reshape({40, 50})),
            "tensor([[   0,    1,    2,  ...,   47,   48,   49],\n"
            "        [  50,   51,   52,  ...,   97,   98,   99],\n"
            "        [ 100,  101,  102,  ...,  147,  148,  149],\n"
            "        ...,\n"
            "        [1850, 1851, 1852,  ..., 1897, 1898, 1899],\n"
            "        [1900, 1901, 1902,  ..., 1947, 1948, 1949],\n"
            "        [1950, 1951, 1952,  ..., 1997, 1998, 1999]], shape=[40, 50])");
}

TEST(Print, SaysWhatTheNumbersCannot) {
  EXPECT_EQ(to_string(zeros({0, 3})), "tensor([], shape=[0, 3])");
  EXPECT_EQ(to_string(tensor({true, false})), "tensor([ true, false])");
  EXPECT_EQ(to_string(ones({1}, {.dtype = DType::float64, .requires_grad = true})),
            "tensor([1.], dtype=float64, requires_grad=true)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Print, TypesAndDevices) {
  EXPECT_EQ((std::ostringstream() << DType::uint8 << ' ' << Device::cuda(1)).str(), "uint8 cuda:1");
}

}  // namespace
}  // namespace wick
