// With a set's name, prints what standard_sets() has on it. With a path, a split and a file too, saves the
// set there and prints its first class.
#include <iostream>

#include "wick/data/cifar.h"
#include "wick/data/image_source.h"
#include "wick/data/mnist.h"
#include "wick/data/sets/metadata.h"
#include "wick/tensor/io/file.h"

using namespace wick;

namespace {

void describe(const data::StandardSet& set) {
  for (const std::string& name : set.classes) std::cout << "class " << name << '\n';
  for (const std::string& mirror : set.mirrors) std::cout << "mirror " << mirror << '\n';
  for (const auto& [path, md5] : set.files) std::cout << "file " << path.string() << ' ' << md5 << '\n';
  std::cout << "folder " << set.folder.string() << '\n';
}

template <class Set>
void serve(const data::StandardSet& facts, const std::vector<std::string>& arguments) {
  if (arguments.at(0) != facts.name) return;
  if (arguments.size() == 1) return describe(facts);
  const Set set(arguments.at(1), arguments.at(2) == "train" ? data::Split::train : data::Split::test);
  std::cout << set.classes().front() << '\n';
  save({{"images", data::ImageSource::of(set).all_images()}, {"labels", set.targets()}}, arguments.at(3));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  serve<data::Mnist>(data::standard_sets().mnist, arguments);
  serve<data::FashionMnist>(data::standard_sets().fashion_mnist, arguments);
  serve<data::Cifar10>(data::standard_sets().cifar10, arguments);
  serve<data::Cifar100>(data::standard_sets().cifar100, arguments);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
