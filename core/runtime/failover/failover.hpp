#pragma once

#include "core/runtime/executable.hpp"

namespace sluice {

/// Compiles a model for one member of a list. It is kept, and called on another thread, if a member can be
/// plugged in later.
using CompileFor = std::function<std::shared_ptr<const Executable>(const std::shared_ptr<Device>& member)>;

/// An executable that runs each request on the first member that works. A member that cannot take the model
/// is reported and left out; this fails only if none can. A hot-plugged member that is absent, or refuses,
/// starts as down instead.
///
/// A member is down once it has failed a request, or overstayed its time, that a later member then ran: an
/// error that all of them give is the request's own. While down it is tried now and then, off the callers'
/// threads, and it is back once it has run an inference.
///
/// With a `key`, which is the same for the same model and options, a member that is slow to load does so in
/// the background, and starts as down too.
std::shared_ptr<const Executable> with_failover(const std::shared_ptr<Device>& list,
                                                const CompileFor& compile, const std::string& key = {});

}  // namespace sluice
