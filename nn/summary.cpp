// Printing a module.
#include <fmt/format.h>

#include <ostream>
#include <unordered_set>

#include "wick/base/numbers.h"
#include "wick/nn/module.h"
#include "wick/nn/repr.h"
#include "wick/tensor/impl.h"

namespace wick::nn {

/// Walks the tree by itself, so that a module whose sizes are not inferred yet can still be printed.
class Summary {
 public:
  static std::string of(const Module& module) {
    const Counts counts = count(module);
    return fmt::format("{}\nParameters: {} ({} trainable, {} frozen)", tree(module, ""),
                       with_commas(counts.total), with_commas(counts.trainable),
                       with_commas(counts.total - counts.trainable));
  }

 private:
  struct Counts {
    int64_t total = 0;
    int64_t trainable = 0;
    std::unordered_set<const TensorImpl*> seen{};
  };

  static Counts count(const Module& module) {
    Counts counts;
    add_to(counts, module);
    return counts;
  }

  static void add_to(Counts& counts, const Module& module) {
    for (const auto& [name, parameter] : module.parameters_) {
      if (!counts.seen.insert(&impl(parameter)).second) continue;
      counts.total += parameter.numel();
      if (parameter.requires_grad()) counts.trainable += parameter.numel();
    }
    for (const auto& [name, child] : module.children_) add_to(counts, *child);
  }

  static std::string tree(const Module& module, const std::string& indent) {
    const int64_t total = count(module).total;
    const std::string comment = total == 0 || indent.empty() ? "" : "  # " + with_commas(total);
    const std::string settings = module.extra_repr();
    std::string text = repr::type_name(module) + "(";
    if (module.children_.empty()) return text + settings + ")" + comment;

    const std::string inner = indent + "  ";
    text += comment + "\n";
    if (!settings.empty()) text += inner + settings + "\n";
    for (const auto& [name, child] : module.children_) {
      text += fmt::format("{}({}): {}\n", inner, name, tree(*child, inner));
    }
    return text + indent + ")";
  }
};

std::string to_string(const Module& module) { return Summary::of(module); }

std::ostream& operator<<(std::ostream& stream, const Module& module) { return stream << to_string(module); }

}  // namespace wick::nn
