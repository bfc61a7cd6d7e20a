// Pushes the app's own audio through a sound detector, and prints when each sound began and ended.
//
//   g++ samples.cpp $(pkg-config --cflags --libs sluice) -o samples
//   arecord -t raw -f S16_LE -r 16000 | ./samples silero-vad 16000

#include <iostream>
#include <sluice/sluice.hpp>

int main(int count, char** words) try {
  if (count != 3) throw std::runtime_error("usage: samples MODEL RATE < MONO_S16_SAMPLES");

  sluice::Pipeline pipeline("appsrc ! audioconvert ! audioresample ! sluiceaudiodetect ! appsink");
  pipeline.set("sluiceaudiodetect", "model", words[1]);
  pipeline.on_results([](const sluice::Results& window) {
    for (const sluice::Event& event : window.events()) {
      std::cout << event.type() << ' ' << event.start() << ' ' << event.end() << '\n' << std::flush;
    }
  });
  pipeline.start();

  std::vector<int16_t> samples(1024);
  while (const size_t read = std::fread(samples.data(), sizeof(int16_t), samples.size(), stdin)) {
    pipeline.push({sluice::Element::i16, {static_cast<int64_t>(read)}, samples.data()}, std::stoi(words[2]));
  }
  pipeline.end();
  pipeline.wait();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
