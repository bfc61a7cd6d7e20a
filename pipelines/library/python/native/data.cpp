// Tensors and frames, through Python's buffer protocol.

#include <array>

#include "elements/pictures/transparency.hpp"
#include "pipelines/library/python/native/glue.hpp"

namespace sluice::python {
namespace {

struct Format {
  const char* code;  ///< of Python's struct module
  py::ssize_t bytes;
};

/// In the order of Element. NumPy has no bf16, so that is given as its bits.
constexpr std::array<Format, 13> kFormats{{{"f", 4},
                                           {"e", 2},
                                           {"H", 2},
                                           {"d", 8},
                                           {"b", 1},
                                           {"B", 1},
                                           {"h", 2},
                                           {"H", 2},
                                           {"i", 4},
                                           {"I", 4},
                                           {"l", 8},
                                           {"L", 8},
                                           {"?", 1}}};

py::buffer_info buffer_of(const Tensor& tensor) {
  const auto [code, bytes] = kFormats.at(static_cast<size_t>(tensor.element));
  std::vector<py::ssize_t> strides(tensor.shape.size(), bytes);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * tensor.shape[axis];
  return {const_cast<void*>(tensor.data), bytes, code, std::ssize(strides), tensor.shape, strides};
}

Frame frame_of(const py::buffer& array, int format, int width, int height, size_t stride) {
  const auto view = shared(array.request());
  return {static_cast<PixelFormat>(format), width, height, view->ptr, stride, view};
}

}  // namespace

Tensor tensor_of(const py::buffer& array, int element, std::string name) {
  const auto view = shared(array.request());
  return {static_cast<Element>(element),
          {view->shape.begin(), view->shape.end()},
          view->ptr,
          view,
          std::move(name)};
}

py::list ports_of(const std::vector<Port>& ports) {
  py::list all;
  for (const Port& port : ports)
    all.append(py::make_tuple(text(port.name), static_cast<int>(port.element), port.shape));
  return all;
}

void bind_data(py::module_& module) {
  module.def("version", version);
  bind<Tensor>(module, "Tensor", py::buffer_protocol())
      .def_buffer(buffer_of)
      .def_property_readonly("name", [](const Tensor& tensor) { return text(tensor.name); })
      .def_property_readonly("is_bf16", [](const Tensor& tensor) { return tensor.element == Element::bf16; });
  bind<Frame>(module, "Frame")
      .def(py::init(&frame_of))
      .def("with_colours",
           [](const Frame& frame, int matrix, bool full_range) {
             return frame.with_colours(static_cast<ColourMatrix>(matrix), full_range);
           })
      .def("width", &Frame::width)
      .def("height", &Frame::height)
      .def("rgb", [](const Frame& frame) { return unlocked([&] { return frame.rgb(); }); })
      .def("encode", [](const Frame& frame, const std::string& format) {
        return py::bytes(unlocked([&] { return encode_picture(frame, format); }));
      });
  module.def("flatten_rgba", [](const py::buffer& pixels) {
    const py::buffer_info view = pixels.request(true);
    flatten_rgba(static_cast<uint8_t*>(view.ptr), static_cast<int>(view.shape.at(1)),
                 static_cast<int>(view.shape.at(0)), view.strides.at(0), false);
  });
  module.def("read_picture",
             [](const std::string& path) { return unlocked([&] { return v1::read_picture(path); }); });
}

}  // namespace sluice::python
