// A policy's keys, and what their values mean.
#pragma once

#include <string>
#include <string_view>

#include "podreg/registry/policy.h"

namespace podreg::internal {

// It says whose policy a Service holds, and is not among the policy's values.
inline constexpr const char* kServiceKey = "service";
inline constexpr const char* kSplitKey = "split";
inline constexpr const char* kAbortedKey = "aborted";
inline constexpr const char* kPromotedKey = "promoted";
inline constexpr const char* kRetiredKey = "retired";

inline std::string AnnotationFor(const std::string& key) { return "podreg/" + key; }

// Whether it starts with "podreg" and some punctuation.
bool IsPolicyAnnotation(std::string_view annotation);

// The key that is meant by "max-load", "podreg/max-load", "podreg.maxLoad" or "abort". Empty if
// none is.
std::string PolicyKeyOf(std::string_view written);

// As in "max-load, zones", without the keys that have commands of their own.
std::string SettingKeys();

// With the values, their meaning and their problems. Each is read alone.
Policy ReadPolicy(Metadata values);

// Why one value is not taken as written, such as "is not a time". Empty if it is.
std::string FaultOf(const std::string& key, std::string_view value);

}  // namespace podreg::internal
