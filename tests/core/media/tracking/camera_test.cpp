// Camera motion, measured on views of a generated scene.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/media/tracking/camera_motion.hpp"

namespace sluice::test {
namespace {

constexpr int kWidth = 480;
constexpr int kHeight = 270;

/// Patches of two sizes, in greys that depend only on the place.
uint8_t texture(int x, int y, unsigned seed, bool fine = false) {
  const auto patch = [&](int side) {
    unsigned hash = ((x + 9000) / side * 73856093U) ^ ((y + 9000) / side * 19349663U) ^ seed;
    hash = (hash ^ hash >> 13U) * 0x5bd1e995U;
    return (hash ^ hash >> 15U) % 100;
  };
  return static_cast<uint8_t>(20 + (fine ? patch(2) : patch(7) + patch(23)));
}

class Camera : public ::testing::Test {
 protected:
  /// The scene has moved by (x, y), and `front` is covered by something whose own texture moves with it.
  Shift view(int x, int y, Rect front = {}, const std::vector<Box>& objects = {}) {
    std::vector<uint8_t> pixels(size_t{kWidth} * kHeight * pixel_stride);
    for (int row = 0; row < kHeight; ++row) {
      for (int column = 0; column < kWidth; ++column) {
        const bool covered = column >= front.x && column < front.x + front.width && row >= front.y &&
                             row < front.y + front.height;
        const int scene = plain ? 60 + row / 3 + column / 8 : texture(column - x, row - y, 1, fine);
        pixels[(static_cast<size_t>(row) * kWidth + column) * pixel_stride] =
            (covered ? texture(column - front.x, row - front.y, 2) : scene) + random() % 5 + brightness;
      }
    }
    Frame frame{kWidth, kHeight, ColourModel::grey};
    frame.components[0] = {pixels.data(), ptrdiff_t{kWidth} * pixel_stride, pixel_stride};
    return camera.measure(frame, objects, seconds += 0.1);
  }

  CameraMotion camera;
  std::minstd_rand random{1};  // NOLINT(bugprone-random-generator-seed)
  double seconds = 0;
  int pixel_stride = 1;
  int brightness = 0;
  bool plain = false;
  bool fine = false;
};

TEST_F(Camera, ShakingIsMeasuredToAPixel) {
  view(0, 0);
  int x = 0;
  int y = 0;
  for (const auto& [across, down] : {std::pair{7, 0}, {-20, 11}, {0, -16}, {85, 40}, {-4, -5}}) {
    pixel_stride = 3 - pixel_stride;
    x += across;
    y += down;
    const Shift found = view(x, y, {100 + 3 * x, 80, 60, 120});
    EXPECT_NEAR(found.x, across, 1);
    EXPECT_NEAR(found.y, down, 1);
  }
}

TEST_F(Camera, GravelIsEnoughTexture) {
  fine = true;
  view(0, 0);
  int x = 0;
  for (int across = 4; across < 16; ++across) {
    const int by = across % 2 == 0 ? across : -across;
    EXPECT_NEAR(view(x += by, across % 2 * 4).x, by, 1.5);
  }
}

TEST_F(Camera, ASlowPanAddsUp) {
  float total = 0;
  for (int x = 0; x <= 20; ++x) total += view(x, 0).x;
  EXPECT_NEAR(total, 20, 3);
}

TEST_F(Camera, OneAtRestIsMeasuredSeldomUntilItsObjectsJumpOrItCreeps) {
  const auto measured_of_25 = [&](int x, const std::function<float(int)>& object_x) {
    int measured = 0;
    for (int frame = 0; frame < 25; ++frame) {
      const std::vector<Box> objects{{object_x(frame), 80, 40, 90}};
      const double now = seconds + 0.04;
      if (camera.is_due(objects, now)) {
        seconds = now - 0.1;
        view(x, 0, {}, objects);
        ++measured;
      }
      seconds = now;
    }
    return measured;
  };
  const auto standing = [](int frame) { return 100 + static_cast<float>(frame % 2); };
  EXPECT_EQ(measured_of_25(0, standing), 25);
  EXPECT_LE(measured_of_25(0, standing), 3);
  EXPECT_EQ(measured_of_25(0, [](int frame) { return 110 + 10 * static_cast<float>(frame); }), 25);
  EXPECT_GE(measured_of_25(0, [](int frame) { return 110 + 2 * static_cast<float>(frame); }), 8);
  EXPECT_LE(measured_of_25(0, standing), 3);
  // The object gives no hint of this movement.
  EXPECT_GE(measured_of_25(12, standing), 12);
}

TEST_F(Camera, NoiseAndLightAreNoMotion) {
  for (const int light : {0, 0, 10, 30, 0, 4, 12, 6, 0}) {
    plain = plain || light == 4;
    brightness = light;
    const Shift found = view(0, 0);
    EXPECT_EQ(std::hypot(found.x, found.y), 0);
  }
}

TEST_F(Camera, ALargeThingThatPassesIsNoPan) {
  // One that nothing detects comes to fill the whole picture.
  for (int x = -900; x < -200; x += 40) EXPECT_EQ(view(0, 0, {x, 0, 900, kHeight}).x, 0) << x;
  plain = true;
  camera.reset();
  for (int x = 0; x < 100; x += 20) EXPECT_EQ(view(0, 0, {x, 0, 250, kHeight}).x, 0) << x;
  camera.reset();
  for (int x = 0; x < 60; x += 20)
    EXPECT_EQ(view(0, 0, {x, 10, 420, 250}, {{static_cast<float>(x), 10, 420, 250}}).x, 0) << x;
}

}  // namespace
}  // namespace sluice::test
