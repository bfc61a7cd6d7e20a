#include "core/base/error.hpp"

namespace sluice {

void throw_error(Cause cause, fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments), cause);
}

}  // namespace sluice
