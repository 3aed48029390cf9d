#include "wick/data/sets/metadata.h"

#include <iterator>
#include <sstream>

namespace wick::data {
namespace {

std::vector<std::string> words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace

StandardSets& standard_sets() {
  static StandardSets sets = {
      {.name = "Mnist",
       .classes = {"0 - zero", "1 - one", "2 - two", "3 - three", "4 - four", "5 - five", "6 - six",
                   "7 - seven", "8 - eight", "9 - nine"},
       .train_size = 60'000,
       .test_size = 10'000,
       .mirrors = {"https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"},
       .files = {{"MNIST/raw/train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"},
                 {"MNIST/raw/train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"},
                 {"MNIST/raw/t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"},
                 {"MNIST/raw/t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"}},
       .folder = "MNIST/raw",
       .known_images = {0x90a92752891e6b86, 0xd255b3084afb7978, 0x75b6ad5274c94bf4, 0x8fdb0a704c3f42f0,
                        0x8fb950ee40015aaf, 0xa43a2e3ad45b73a2, 0xafa6a7ef657a44ef, 0x759ba67397c28c1c,
                        0x3eab6fc4293c2a7b, 0x0e9a206ae3df5591, 0xd1314fbd1a4f6f85, 0xfede1632017a37ab,
                        0xb096d2ffead48bb2, 0xb213c6d3ea266f1c, 0x77f67c03c3762d67, 0x64b83f0f132662d1,
                        0x7eb3cd065a874817, 0xc2eee60575a670b3, 0xc474dd749fac2690, 0xed877c9f37ad9097,
                        0x55895146d2d14b26, 0xa894f1c0aa0f3620, 0x50e30fd8a81e52c1, 0x621192bf2d925247,
                        0x6f690078b960780f, 0x2122118629577a77, 0xa2785f92c97c7442, 0xad9a254675bc6c58,
                        0xc8d80feff06a5964, 0x782c11a4bc4872e0, 0x839c0278fc5a3f48, 0x351ace0a76f3553b}},
      {.name = "FashionMnist",
       .classes = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
                   "Ankle boot"},
       .train_size = 60'000,
       .test_size = 10'000,
       .mirrors = {"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
       .files = {{"FashionMNIST/raw/train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"},
                 {"FashionMNIST/raw/train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"},
                 {"FashionMNIST/raw/t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"},
                 {"FashionMNIST/raw/t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"}},
       .folder = "FashionMNIST/raw",
       .known_images = {0xf270beb5c64a29e7, 0x8679905e718a4a86, 0x5e262e2b477a6ff7, 0x79810d5066f8b63a,
                        0x31565ee2f08eef04, 0x69aac26cb22148d5, 0x2d22a71956057f0f, 0x2876552568e5c1fe,
                        0xf6c4fbc0d9cf4db5, 0xf60093089a2e9ef9, 0x876b74708e120fca, 0xc1346fcf33883539,
                        0xb9b4b68b39c574ea, 0xa7f1869ee3645c88, 0xc010aee9fc704dd1, 0xfdc85e2e88e0feda,
                        0x52830860846a82b1, 0x15efa7a94a3b8a92, 0xfe779b286178c941, 0xcccbec68775f8a32,
                        0xde2e1b32f0cbf4c0, 0xd72d3d530ae8c454, 0x29d3cd7be4d76dd0, 0xd0a013631f2aba97,
                        0x0469d5f1ea202807, 0xd7a660eb933b6395, 0xa424a882bbfd02d8, 0x9c464532f6e26459,
                        0xa1f3e71c3a237439, 0x5c951000dda1a9a4, 0x9d25dfd19077a5f9, 0xf6204bba7955948e}},
      {.name = "Cifar10",
       .classes = words("airplane automobile bird cat deer dog frog horse ship truck"),
       .train_size = 50'000,
       .test_size = 10'000,
       .mirrors = {"https://www.cs.toronto.edu/~kriz/"},
       .files = {{"cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"}},
       .folder = "cifar-10-batches-py"},
      {.name = "Cifar100",
       .classes =
           words("apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge "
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
       .folder = "cifar-100-python"}};
  return sets;
}

}  // namespace wick::data
