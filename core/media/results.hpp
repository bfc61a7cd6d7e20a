#pragma once

#include <string>
#include <vector>

namespace sluice {

/// In the frame's stored pixels.
struct Box {
  float x = 0;
  float y = 0;
  float w = 0;
  float h = 0;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float confidence = 1;
};

struct Object {
  std::string label;
  int label_id = 0;
  float confidence = 0;
  Box box;
  std::vector<Keypoint> keypoints;
  std::vector<Object> children;
};

}  // namespace sluice
