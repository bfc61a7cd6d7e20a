#pragma once

// Between Python's lock and objects, and Sluice's threads.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "sluice/sluice.hpp"

namespace sluice::python {

namespace py = pybind11;

/// Runs `work` without the GIL. A signal's handler that raises, as that of Ctrl-C does, interrupts it.
void run_unlocked(const std::function<void()>& work);

template <class Work>
auto unlocked(const Work& work) {
  std::optional<decltype(work())> result;
  run_unlocked([&] { result.emplace(work()); });
  return std::move(result).value();
}

/// Runs `work` with the GIL, on any thread. An exception of Python's leaves it as an Error.
void run_locked(const std::function<void()>& work);

/// Keeps something whose destructor needs the GIL, and lets any thread be the last to let go of it.
template <class Value>
std::shared_ptr<Value> shared(Value value) {
  return {new Value(std::move(value)), [](Value* kept) {
            if (Py_IsInitialized() != 0) run_locked([&] { delete kept; });
          }};
}

/// Takes the GIL back after PyEval_SaveThread.
void relock(PyThreadState* thread);

/// For an object whose destructor waits for threads that may want the GIL.
struct UnlockedDelete {
  void operator()(const auto* object) const {
    PyThreadState* const thread = PyEval_SaveThread();
    delete object;
    relock(thread);
  }
};

/// Another module in the process may bind the same types, or have been built with another pybind11.
template <class Type, class... More, class... Extra>
py::class_<Type, More...> bind(py::module_& module, const char* name, const Extra&... extra) {
  return {module, name, py::module_local(), extra...};
}

/// Bytes that are not UTF-8, as a file's name or a model's label may have, become U+FFFD.
py::str text(const std::string& bytes);

/// All but the pipelines.
void bind_core(py::module_& module);
void bind_data(py::module_& module);
void bind_results(py::module_& module);
void bind_models(py::module_& module);

/// Shares a C-contiguous array's memory.
Tensor tensor_of(const py::buffer& array, int element, std::string name = {});
py::list ports_of(const std::vector<Port>& ports);

}  // namespace sluice::python
