// Turning one pixel's hue, by way of hue, saturation and value. It has no branches, so loops over it
// vectorise.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace wick::data {

template <class T>
struct Rgb {
  T red, green, blue;
};

/// The hue is a fraction of a turn.
struct Hsv {
  float hue, saturation, value;
};

/// `Wide` is the type of the sums: Pillow's are double, and PyTorch's float.
template <class Wide>
Hsv to_hsv(float red, float green, float blue) {
  const float top = std::max(red, std::max(green, blue));
  const float range = top - std::min(red, std::min(green, blue));
  // The two channels that follow the largest, round the circle.
  const float next = red == top ? green : green == top ? blue : red;
  const float last = red == top ? blue : green == top ? red : green;
  const float start = red == top ? 0.0F : green == top ? 2.0F : 4.0F;
  const float divisor = range == 0 ? 1 : range;
  const auto sixths = static_cast<float>(Wide{start} + (top - last) / divisor - (top - next) / divisor);
  const Wide turns = Wide{sixths} / 6 + 1;
  return {static_cast<float>(turns - std::floor(turns)), range / (range == 0 ? 1 : top), top};
}

/// The colour in a `sector` of the circle, from 0 to 6, given the four levels that a channel can have.
template <class Level>
Rgb<Level> from_levels(int sector, Level top, Level bottom, Level falling, Level rising) {
  // A channel peaks for the sixth on either side of its own hue.
  const auto level = [=](int past) {
    past = past < 0 ? past + 6 : past;
    Level value = top;
    value = past == 1 ? falling : value;
    value = past == 2 || past == 3 ? bottom : value;
    return past == 4 ? rising : value;
  };
  return {level(sector), level(sector - 2), level(sector - 4)};
}

/// Pillow keeps hue and saturation as bytes, so even a turn of 0 changes colours a little.
inline Rgb<uint8_t> turn_hue(Rgb<uint8_t> pixel, float turn) {
  const Hsv hsv = to_hsv<double>(pixel.red, pixel.green, pixel.blue);
  const int hue = (static_cast<int>(hsv.hue * 255.0) + static_cast<int>(turn * 255.0)) & 0xFF;
  const auto saturation = static_cast<float>(static_cast<int>(hsv.saturation * 255.0) / 255.0);
  const double sixths = hue * 6.0 / 255;
  const auto sector = static_cast<int>(sixths);
  const auto along = static_cast<float>(sixths - sector);
  const auto less = [&](double share) { return static_cast<int>(std::floor(hsv.value * (1 - share) + 0.5)); };
  const Rgb<int> levels = from_levels(sector, static_cast<int>(hsv.value), less(saturation),
                                      less(saturation * along), less(saturation * (1.0 - along)));
  return {static_cast<uint8_t>(levels.red), static_cast<uint8_t>(levels.green),
          static_cast<uint8_t>(levels.blue)};
}

inline Rgb<float> turn_hue(Rgb<float> pixel, float turn) {
  const Hsv hsv = to_hsv<float>(pixel.red, pixel.green, pixel.blue);
  const float turns = hsv.hue + turn;
  // A NaN must not reach the cast.
  const float sixths = std::isnan(turns) ? 0 : (turns - std::floor(turns)) * 6;
  const auto sector = static_cast<int>(sixths);
  const float along = sixths - static_cast<float>(sector);
  const auto less = [&](float share) { return std::clamp(hsv.value * (1 - share), 0.0F, 1.0F); };
  return from_levels(sector, hsv.value, less(hsv.saturation), less(hsv.saturation * along),
                     less(hsv.saturation * (1 - along)));
}

}  // namespace wick::data
