// A pause that a stop request ends.
#pragma once

#include <stop_token>

#include "podreg/client/clock.h"

namespace podreg::internal {

// Returns false if a stop was requested.
bool Sleep(const Clock& clock, Duration duration, const std::stop_token& stop);

}  // namespace podreg::internal
