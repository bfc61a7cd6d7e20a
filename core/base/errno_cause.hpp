#pragma once

#include <cerrno>

#include "core/base/error.hpp"

namespace sluice {

/// `otherwise` is for an error number that tells no closer cause.
inline Cause cause_of_errno(int number, Cause otherwise) {
  if (number == ENOENT || number == ENOTDIR) return Cause::not_found;
  if (number == EACCES || number == EPERM) return Cause::not_allowed;
  return number == ENOSPC || number == EDQUOT ? Cause::no_space : otherwise;
}

}  // namespace sluice
