#include "wick/train/logs/report/text.h"

#include <fmt/format.h>

#include <cmath>

#include "wick/base/utf8.h"

namespace wick::training::report {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char byte : io::as_utf8(text)) {
    switch (byte) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      default:
        const bool is_control = static_cast<uint8_t>(byte) < ' ' || byte == '\x7F';
        html += is_control && byte != '\n' && byte != '\t' ? io::replacement_character
                                                           : std::string_view(&byte, 1);
    }
  }
  return html;
}

std::string class_name(const std::vector<std::string>& classes, int64_t label) {
  return label < std::ssize(classes) ? escaped(classes[label]) : std::to_string(label);
}

std::string rounded(double value) { return std::isfinite(value) ? fmt::format("{:.4g}", value) : "–"; }

std::string percent(double share) { return std::isfinite(share) ? fmt::format("{:.2f}%", 100 * share) : "–"; }

std::string card(std::string_view title, std::string_view aside, std::string_view body) {
  return fmt::format("<section><header><h2>{}</h2><p>{}</p></header>\n{}</section>\n", title, aside, body);
}

std::string bar(std::string_view colour, double share, double length) {
  return fmt::format(R"(<td class="count bar {}" style="--share:{:.2f}">{}</td>)", colour,
                     std::isfinite(length) ? length : 0, percent(share));
}

std::string note(std::string_view html) { return fmt::format("<p class=\"note\">{}</p>\n", html); }

}  // namespace wick::training::report
