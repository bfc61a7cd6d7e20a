// The module that needs no GStreamer.

#include "pipelines/library/python/native/glue.hpp"

PYBIND11_MODULE(_native_core, module) { sluice::python::bind_core(module); }
