#include "sluice/picture.hpp"

namespace sluice::v1 {
namespace {

[[noreturn]] void refuse() {
  throw Error(
      "this build of Sluice cannot read, write or draw pictures: that takes gdk-pixbuf, Pango and OpenCV");
}

}  // namespace

Frame read_picture(const std::string& /*path*/) { refuse(); }

std::string encode_picture(const Frame& /*frame*/, const std::string& /*format*/) { refuse(); }

Tensor draw(const Frame& /*frame*/, const Results& /*results*/, const Options& /*options*/) { refuse(); }

}  // namespace sluice::v1
