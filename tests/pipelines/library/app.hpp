// What the tests of the public library share. They see only what an app sees.
#pragma once

#include <gmock/gmock.h>
#include <gst/gst.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sluice/sluice.hpp>
#include <thread>

namespace app {

using namespace sluice;
using namespace testing;
namespace fs = std::filesystem;

#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { (void)(statement); }, ThrowsMessage<sluice::Error>(HasSubstr(text)))

/// Finds the box of each of red, green, blue and white on black, in 64x64 pixels.
inline std::string marker() { return std::getenv("SLUICE_TEST_MARKER"); }
inline std::string reshape() { return std::getenv("SLUICE_TEST_RESHAPE"); }
inline std::string detector(const std::string& rest = "") {
  return "sluicedetect model=\"" + marker() + "\" " + rest;
}

/// 64x64 RGB with a red square of 16 pixels at (x, 8).
inline std::shared_ptr<std::vector<uint8_t>> red_pixels(int x) {
  auto pixels = std::make_shared<std::vector<uint8_t>>(64 * 64 * 3);
  for (int i = 0; i < 256; ++i) pixels->at(((8 + i / 16) * 64 + x + i % 16) * 3) = 255;
  return pixels;
}

inline Frame red_at(int x) {
  const auto pixels = red_pixels(x);
  return {PixelFormat::rgb, 64, 64, pixels->data(), 0, pixels};
}

MATCHER_P4(Shows, label, x, y, side, "") {
  *result_listener << arg.json();
  if (arg.objects().size() != 1) return false;
  const Box box = arg.objects()[0].box();
  const float error =
      std::max({std::abs(box.x - x), std::abs(box.y - y), std::abs(box.w - side), std::abs(box.h - side)});
  return arg.objects()[0].label() == label && error <= side / 16.0;
}

inline auto ShowsRedAt(int x) { return Shows("red", x, 8, 16); }

inline std::vector<Tensor> to_reshape(int64_t rows, int64_t columns) {
  return {Tensor::of(std::vector<float>(rows * columns, rows), {rows * columns}),
          Tensor::of<int64_t>({rows, columns}, {2})};
}

struct Folder {
  ~Folder() { fs::remove_all(path); }
  [[nodiscard]] std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(path / name) << text;
    return path / name;
  }
  fs::path path = std::unique_ptr<char, decltype(&g_free)>(g_dir_make_tmp(nullptr, nullptr), g_free).get();
};

inline bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

}  // namespace app
