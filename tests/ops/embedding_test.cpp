#include "wick/ops/embedding.h"

#include "tests/support/suite.h"

namespace wick::test {
namespace {

WICK_TARGET_SUITE(Embeddings, Variant::deterministic);

TEST_P(Embeddings, LookUpRows) {
  check("embedding/plain", [](Inputs in) { return embedding(in[0], in[1]); });
  check("embedding/padded", [](Inputs in) { return embedding(in[0], in[1], {.padding_idx = -2}); });
}

TEST_P(Embeddings, RefuseAnIndexOutOfRange) {
  const Tensor table = ones({5, 3}, target().options());
  const auto look_up = [&](int index) { embedding(target().place(tensor({0, index})), table).sum().item(); };
  expect_error([&] { look_up(5); }, "embedding: got the index 5, but a weight with 5 rows expects 0 to 4");
  expect_error([&] { look_up(-1); }, "embedding: got the index -1");
}

TEST(Embedding, RefusesBadArguments) {
  const Tensor table = ones({5, 3});
  const Tensor indices = tensor({1, 2});
  expect_error([&] { embedding(table, indices); }, "indices [5, 3] are float32, but int64 is expected");
  expect_error([&] { embedding(indices, table[0]); }, "weight is [3], but [rows, features] is expected");
  expect_error([&] { embedding(indices, table, {.padding_idx = 5}); },
               "padding_idx is 5, but weight [5, 3] expects -5 to 4");
}

}  // namespace
}  // namespace wick::test
