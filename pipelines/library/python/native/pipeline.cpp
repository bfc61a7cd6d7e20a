// The module of a build with GStreamer. Every call lets go of the GIL, which the pipeline's threads may be
// waiting for while they hold its locks.

#include "pipelines/library/python/native/glue.hpp"

namespace sluice::python {
namespace {

using Holder = std::unique_ptr<Pipeline, UnlockedDelete>;

template <class Result, class... Arguments>
auto method(Result (Pipeline::*member)(Arguments...)) {
  return [member](Pipeline& pipeline, Arguments... arguments) {
    if constexpr (std::is_void_v<Result>) {
      run_unlocked([&] { (pipeline.*member)(arguments...); });
    } else {
      return unlocked([&] { return (pipeline.*member)(arguments...); });
    }
  };
}

void add_stage(Pipeline& pipeline, const std::string& after, py::function stage) {
  const auto call = [kept = shared(std::move(stage))](const Results& given) {
    Results changed = given;
    run_locked([&] { changed = (*kept)(Results(given)).cast<Results>(); });
    return changed;
  };
  run_unlocked([&] { pipeline.add_stage(after, call); });
}

void on_message(Pipeline& pipeline, py::function callback) {
  const auto call = [kept = shared(std::move(callback))](const Message& message) {
    run_locked([&] { (*kept)(static_cast<int>(message.kind), text(message.source), text(message.text)); });
  };
  run_unlocked([&] { pipeline.on_message(call); });
}

void push_samples(Pipeline& pipeline, const py::buffer& array, int element, int rate,
                  const std::string& input) {
  const Tensor samples = tensor_of(array, element);
  run_unlocked([&] { pipeline.push(samples, rate, input); });
}

void bind_pipeline(py::module_& module) {
  bind<Pipeline, Holder>(module, "Pipeline")
      .def(py::init(
          [](const std::string& launch) { return unlocked([&] { return Holder(new Pipeline(launch)); }); }))
      .def("set", method(&Pipeline::set))
      .def("add_stage", &add_stage)
      .def("on_message", &on_message)
      .def("keep_frames", method(&Pipeline::keep_frames))
      .def("start", method(&Pipeline::start))
      .def("push_frame", method(py::overload_cast<const Frame&, double, const std::string&>(&Pipeline::push)))
      .def("push_samples", &push_samples)
      .def("end", method(&Pipeline::end))
      .def("finish", method(&Pipeline::finish))
      .def("next", method(&Pipeline::next))
      .def("poll", method(&Pipeline::poll))
      .def("wait", method(&Pipeline::wait))
      .def("duration", [](const Pipeline& pipeline) { return unlocked([&] { return pipeline.duration(); }); })
      .def("position", [](const Pipeline& pipeline) { return unlocked([&] { return pipeline.position(); }); })
      .def("stop", [](Pipeline& pipeline) { run_unlocked([&] { pipeline.stop(); }); });
}

}  // namespace
}  // namespace sluice::python

PYBIND11_MODULE(_native, module) {
  sluice::python::bind_core(module);
  sluice::python::bind_pipeline(module);
}
