// Pushes the app's own frames through a detector and a tracker, and prints what they find.
//
//   g++ frames.cpp $(pkg-config --cflags --libs sluice) -o frames
//   ffmpeg -i yard.mp4 -s 768x432 -pix_fmt rgb24 -f rawvideo - | ./frames yolox-nano 768 432

#include <iostream>
#include <sluice/sluice.hpp>

int main(int count, char** words) try {
  if (count != 4) throw std::runtime_error("usage: frames MODEL WIDTH HEIGHT < RGB_FRAMES");
  const int width = std::stoi(words[2]);
  const int height = std::stoi(words[3]);

  sluice::Pipeline pipeline("appsrc ! sluicedetect ! sluicetrack ! appsink");
  pipeline.set("sluicedetect", "model", words[1]);
  pipeline.on_results([](const sluice::Results& results) {
    for (const sluice::Object& object : results.objects()) {
      const auto [x, y, w, h] = object.box();
      std::cout << results.number() << ' ' << object.label() << ' ' << object.track() << ' ' << x << ' ' << y
                << ' ' << w << ' ' << h << '\n';
    }
  });
  pipeline.start();

  for (int number = 0;; ++number) {
    // Sluice reads the pixels where they are, and lets go of their owner when it is done.
    const auto pixels = std::make_shared<std::vector<char>>(size_t{3} * width * height);
    if (!std::cin.read(pixels->data(), static_cast<std::streamsize>(pixels->size()))) break;
    pipeline.push({sluice::PixelFormat::rgb, width, height, pixels->data(), 0, pixels}, number / 25.0);
  }
  pipeline.end();
  pipeline.wait();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
