// Models, analysers and decoders.

#include "pipelines/library/python/native/glue.hpp"

namespace sluice::python {
namespace {

template <class Runner>
auto load(const std::string& path, const Options& options) {
  return unlocked([&] { return std::unique_ptr<Runner, UnlockedDelete>(new Runner(path, options)); });
}

std::vector<Tensor> run_model(const Model& model,
                              const std::vector<std::tuple<py::buffer, int, std::string>>& given) {
  std::vector<Tensor> inputs;
  for (const auto& [array, element, name] : given) inputs.push_back(tensor_of(array, element, name));
  return unlocked([&] { return model.run(inputs); });
}

/// Python may keep this for longer than the call that it is for.
struct BorrowedSetup {
  DecoderSetup* setup = nullptr;

  [[nodiscard]] DecoderSetup& get() const {
    if (setup == nullptr) throw Error("a decoder's setup can be used only while the decoder is being made");
    return *setup;
  }
};

/// `decode(outputs, threshold)` copies the outputs, and gives rows of a box, a confidence, a class and any
/// keypoints.
Decoder decoder_of(py::object decode) {
  return [kept = shared(std::move(decode))](const std::vector<Tensor>& outputs, Detections& found) {
    run_locked([&] {
      const py::buffer_info table = (*kept)(outputs, found.threshold()).cast<py::buffer>().request();
      const auto* row = static_cast<const float*>(table.ptr);
      for (py::ssize_t index = 0; index < table.shape[0]; ++index, row += table.shape[1]) {
        std::vector<Keypoint> keypoints;
        for (py::ssize_t at = 6; at + 3 <= table.shape[1]; at += 3)
          keypoints.push_back({row[at], row[at + 1], row[at + 2]});
        found.add({row[0], row[1], row[2], row[3]}, row[4], static_cast<int>(row[5]), keypoints);
      }
    });
  };
}

void add_decoder(const std::string& name, py::function make, const std::vector<std::string>& keys) {
  const auto on_load = [kept = shared(std::move(make))](DecoderSetup& setup) {
    const std::shared_ptr<BorrowedSetup> borrowed = std::make_shared<BorrowedSetup>(&setup);
    const std::shared_ptr<void> give_back(nullptr, [&](void* /*nothing*/) { borrowed->setup = nullptr; });
    Decoder decoder;
    run_locked([&] { decoder = decoder_of((*kept)(borrowed)); });
    return decoder;
  };
  run_unlocked([&] { register_decoder(name, on_load, keys); });
}

}  // namespace

void bind_models(py::module_& module) {
  bind<Model, std::unique_ptr<Model, UnlockedDelete>>(module, "Model")
      .def(py::init(&load<Model>))
      .def("inputs", [](const Model& model) { return ports_of(model.inputs()); })
      .def("outputs", [](const Model& model) { return ports_of(model.outputs()); })
      .def("run", &run_model);
  bind<Analyser, std::unique_ptr<Analyser, UnlockedDelete>>(module, "Analyser")
      .def(py::init(&load<Analyser>))
      .def("task", &Analyser::task)
      .def("assumptions",
           [](const Analyser& analyser) {
             py::list all;
             for (const std::string& sentence : analyser.assumptions()) all.append(text(sentence));
             return all;
           })
      .def("is_temporal", &Analyser::is_temporal)
      .def("reset", [](const Analyser& analyser) { run_unlocked([&] { analyser.reset(); }); })
      .def("run", [](const Analyser& analyser, const Frame& frame, const std::optional<Results>& earlier) {
        return unlocked([&] { return earlier ? analyser.run(frame, *earlier) : analyser.run(frame); });
      });
  bind<BorrowedSetup, std::shared_ptr<BorrowedSetup>>(module, "DecoderSetup")
      .def("outputs", [](const BorrowedSetup& own) { return ports_of(own.get().outputs()); })
      .def("size", [](const BorrowedSetup& own) { return std::pair(own.get().width(), own.get().height()); })
      .def("number", [](const BorrowedSetup& own, const std::string& key,
                        double fallback) { return own.get().number(key, fallback); })
      .def("numbers", [](const BorrowedSetup& own, const std::string& key,
                         const std::vector<double>& fallback) { return own.get().numbers(key, fallback); })
      .def("text", [](const BorrowedSetup& own, const std::string& key,
                      const std::string& fallback) { return own.get().text(key, fallback); })
      .def("set_classes", [](const BorrowedSetup& own, int count) { own.get().set_classes(count); });
  module.def("register_decoder", &add_decoder);
}

}  // namespace sluice::python
