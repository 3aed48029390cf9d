// Linked into a recipe, it makes CIFAR-10 as small as write_small_cifar() writes it.
#include "tests/recipes/small_sets.h"
#include "wick/data/sets/metadata.h"

namespace {

[[gnu::constructor]] void shrink_cifar() {
  wick::data::standard_sets().cifar10.train_size = 5 * wick::test::small_cifar_batch;
  wick::data::standard_sets().cifar10.test_size = wick::test::small_cifar_batch;
}

}  // namespace
