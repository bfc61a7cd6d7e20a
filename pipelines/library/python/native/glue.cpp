#include "pipelines/library/python/native/glue.hpp"

#include <unistd.h>

#include <chrono>

namespace sluice::python {

void relock(PyThreadState* thread) {
  // As it exits, Python ends other threads here by unwinding them, which would abort the process.
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) pause();
  }
}

void run_unlocked(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBetweenChecks{40};
  PyThreadState* thread = PyEval_SaveThread();
  bool raised = false;
  std::exception_ptr failure;
  try {
    const Interruptible by_signals([&, due = Clock::now() + kBetweenChecks]() mutable {
      if (raised || Clock::now() < due) return raised;
      relock(thread);
      raised = PyErr_CheckSignals() != 0;
      thread = PyEval_SaveThread();
      due = Clock::now() + kBetweenChecks;
      return raised;
    });
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  relock(thread);
  if (raised) throw py::error_already_set();
  if (failure) std::rethrow_exception(failure);
}

void run_locked(const std::function<void()>& work) {
  std::optional<std::string> failure;
  PyGILState_STATE before{};
  try {
    before = PyGILState_Ensure();
    try {
      work();
    } catch (const std::exception& error) {
      failure = error.what();
    }
  } catch (...) {
    while (true) pause();  // as in `relock`
  }
  PyGILState_Release(before);
  if (failure) throw Error(*failure);
}

py::str text(const std::string& bytes) {
  return py::reinterpret_steal<py::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void bind_core(py::module_& module) {
  bind_data(module);
  bind_results(module);
  bind_models(module);
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the type
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const py::object kind =
          py::module_::import("sluice.errors").attr("BY_CAUSE")[py::int_(static_cast<int>(error.cause()))];
      PyErr_SetObject(kind.ptr(), text(error.what()).ptr());
    }
  });
}

}  // namespace sluice::python
