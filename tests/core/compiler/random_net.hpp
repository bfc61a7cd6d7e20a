#pragma once

#include "tests/support/net.hpp"

namespace sluice::test {

/// A graph of about `steps` random ops, rich in the patterns that the passes rewrite.
Net random_net(unsigned seed, int steps);
/// The same with the rarer ops and attributes too.
Net varied_net(unsigned seed, int steps);

}  // namespace sluice::test
