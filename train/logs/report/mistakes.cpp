#include "wick/train/logs/report/mistakes.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>

#include "wick/train/logs/report/text.h"

namespace wick::training::report {
namespace {

std::string picture(const std::string& jpeg, std::string_view description) {
  if (jpeg.empty()) return "";
  // OpenSSL ends the text with a zero.
  std::string base64((jpeg.size() + 2) / 3 * 4 + 1, 0);
  base64.resize(EVP_EncodeBlock(reinterpret_cast<uint8_t*>(base64.data()),
                                reinterpret_cast<const uint8_t*>(jpeg.data()),
                                static_cast<int>(jpeg.size())));
  return fmt::format(R"(<img alt="{}" src="data:image/jpeg;base64,{}"/>)", description, base64);
}

std::string exhibit(const Thumbnail& thumbnail, const std::vector<std::string>& classes) {
  const auto& [index, label, prediction, probability] = thumbnail.mistake;
  const std::string answer =
      prediction != Mistake::none ? class_name(classes, prediction) : "no " + class_name(classes, label);
  const std::string truth =
      label != Mistake::none ? "labelled " + class_name(classes, label) : "not labelled so";
  return fmt::format(
      R"(<figure><div>{0}{1}</div><figcaption><p class="answer"><b title="{2}">{2}</b><span>{3}</span></p>)"
      R"(<p><span title="{4}">{4}</span><small title="{5}">{6}</small></p></figcaption></figure>)"
      "\n",
      picture(thumbnail.image, "The image"), picture(thumbnail.map, "Where the model looked"), answer,
      percent(probability), truth, escaped(thumbnail.name),
      escaped(thumbnail.name.substr(thumbnail.name.rfind('/') + 1)));
}

}  // namespace

std::string mistakes_card(std::span<const Thumbnail> thumbnails, const std::vector<std::string>& classes) {
  if (thumbnails.empty()) return "";
  std::string html;
  for (const Thumbnail& thumbnail : thumbnails) html += exhibit(thumbnail, classes);
  const bool has_maps =
      std::ranges::any_of(thumbnails, [](const Thumbnail& one) { return !one.map.empty(); });
  return card("Most confident mistakes", has_maps ? "brighter where the model looked (Grad-CAM)" : "",
              "<div class=\"mistakes\">\n" + html + "</div>\n");
}

}  // namespace wick::training::report
