#pragma once

#include "elements/base/element.hpp"

namespace sluice::gst {

extern const ElementType kDetect;
extern const ElementType kOverlay;
extern const ElementType kPublish;

}  // namespace sluice::gst
