#include "wick/data/sets/catalogue.h"

#include <iterator>
#include <sstream>

namespace wick::data {
namespace {

std::vector<std::string> words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

StandardSet mnist() {
  return {.name = "Mnist",
          .classes = {"0 - zero", "1 - one", "2 - two", "3 - three", "4 - four", "5 - five", "6 - six",
                      "7 - seven", "8 - eight", "9 - nine"},
          .train_size = 60'000,
          .test_size = 10'000,
          .mirrors = {"https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"},
          .files = {{"MNIST/raw/train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
                    {"MNIST/raw/train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"},
                    {"MNIST/raw/t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"},
                    {"MNIST/raw/t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"}},
          .folder = "MNIST/raw"};
}

StandardSet fashion_mnist() {
  return {.name = "FashionMnist",
          .classes = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker",
                      "Bag", "Ankle boot"},
          .train_size = 60'000,
          .test_size = 10'000,
          .mirrors = {"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
          .files = {{"FashionMNIST/raw/train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"},
                    {"FashionMNIST/raw/train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"},
                    {"FashionMNIST/raw/t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"},
                    {"FashionMNIST/raw/t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"}},
          .folder = "FashionMNIST/raw"};
}

StandardSet cifar10() {
  return {.name = "Cifar10",
          .classes = words("airplane automobile bird cat deer dog frog horse ship truck"),
          .train_size = 50'000,
          .test_size = 10'000,
          .mirrors = {"https://www.cs.toronto.edu/~kriz/"},
          .files = {{"cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"}},
          .folder = "cifar-10-batches-py"};
}

StandardSet cifar100() {
  return {
      .name = "Cifar100",
      .classes = words("apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge "
                       "bus butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud "
                       "cockroach couch crab crocodile cup dinosaur dolphin elephant flatfish forest fox "
                       "girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man "
                       "maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree "
                       "pear pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray "
                       "road rocket rose sea seal shark shrew skunk skyscraper snail snake spider squirrel "
                       "streetcar sunflower sweet_pepper table tank telephone television tiger tractor train "
                       "trout tulip turtle wardrobe whale willow_tree wolf woman worm"),
      .train_size = 50'000,
      .test_size = 10'000,
      .mirrors = {"https://www.cs.toronto.edu/~kriz/"},
      .files = {{"cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"}},
      .folder = "cifar-100-python"};
}

}  // namespace

Catalogue& catalogue() {
  static Catalogue sets = {mnist(), fashion_mnist(), cifar10(), cifar100()};
  return sets;
}

}  // namespace wick::data
