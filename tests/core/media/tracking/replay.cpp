// Runs the tracker, and zones if a file is given, on stored detections: replay WIDTH HEIGHT [ZONES.toml]
// Each frame on standard input is `SECONDS INFERRED COUNT`, then `LABEL CONFIDENCE X Y W H` for each object.
// Records go to standard output, and each frame's milliseconds of processor time in the tracker to standard
// error.

#include <ctime>
#include <iomanip>
#include <iostream>

#include "core/media/records/record.hpp"
#include "core/media/tracking/tracker.hpp"
#include "core/media/tracking/zones/zones.hpp"

int main(int count, char** arguments) {
  using namespace sluice;
  if (count < 3) return 2;
  Moment now{.width = std::stoi(arguments[1]), .height = std::stoi(arguments[2])};
  Tracker tracker({});
  ZoneWatcher zones(count > 3 ? read_zones(arguments[3]) : std::vector<Zone>());
  bool inferred = false;
  size_t objects = 0;
  for (uint64_t frame = 0; std::cin >> now.seconds >> inferred >> objects; ++frame) {
    FrameResults results{std::vector<Object>(objects)};
    const int stage = results.add_stage({"detect", inferred});
    for (Object& object : results.objects) {
      auto& [x, y, w, h] = object.box;
      std::cin >> std::quoted(object.label) >> object.confidence >> x >> y >> w >> h;
      object.stage = stage;
    }
    const std::clock_t start = std::clock();
    tracker.update(results, now);
    std::cerr << 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC << '\n';
    zones.update(results, now);
    std::cout << to_json_line({"replay", frame, now.seconds, {}, now.width, now.height}, results);
  }
  return std::cin.eof() ? 0 : 1;
}
