// The values that both a pod and a policy can state, as people write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "client/base/strings.h"

namespace podreg::internal {

template <typename T>
struct Reading {
  // Unset if nothing can be made of the text.
  std::optional<T> value{};
  // Empty if it is taken as written. Otherwise such as "is not a number from 0 to 100".
  std::string fault{};
};

// What comes of one that has a fault.
template <typename T>
std::string OutcomeOf(const Reading<T>& read) {
  return read.value ? Cat("it counts as ", *read.value) : "it is ignored";
}

// Finite and not negative. It may have a '%'.
std::optional<double> NumberIn(std::string_view text);
bool SaysOff(std::string_view text);

// As in "33.33%", for a part from 0 to 1.
std::string Percent(double part);

Reading<double> ReadShare(std::string_view text);
// Each of these gives the nearest value that is allowed.
Reading<int> ReadRetries(std::string_view text);
Reading<int> ReadEjection(std::string_view text);
Reading<std::string> ReadRetryCodes(std::string_view text);

}  // namespace podreg::internal
