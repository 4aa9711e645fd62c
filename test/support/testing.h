// What every test file includes: Catch2, version 2 or 3, and assertions on absl::Status.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
// The two versions spell matchers differently, so a test that uses one must fail to build on both.
#define CATCH_CONFIG_DISABLE_MATCHERS
#include <catch2/catch.hpp>
#endif

#include <chrono>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "client/base/strings.h"
#include "test/support/observers.h"
#include "test/support/sandbox.h"

namespace podreg::test {

using namespace std::chrono_literals;
using Code = absl::StatusCode;
using internal::Cat;

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value, or an exception that fails the test with the error.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Whether a status has a code, and a message with a given part. It prints the status if not.
struct ErrorCheck {
  absl::Status status;
  bool matches;

  explicit operator bool() const { return matches; }
  friend std::ostream& operator<<(std::ostream& out, const ErrorCheck& check) {
    return out << check.status;
  }
};

template <typename T>
ErrorCheck Fails(const T& outcome, Code code, std::string_view part = "") {
  const absl::Status status = StatusOf(outcome);
  return {status, status.code() == code && Contains(internal::ToStd(status.message()), part)};
}

// For a test that cannot go on. CI has every privilege, so there it is a failure.
inline void LacksPrivilege(const std::string& cause) {
  if (!internal::Env("CI").empty()) FAIL(cause);
  WARN("not run: " << cause);
  SUCCEED();
}

inline std::string Repeat(std::string_view part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += part;
  return text;
}

// A deadline that only a failing test reaches.
inline Deadline Soon() { return After(60s); }

}  // namespace podreg::test
