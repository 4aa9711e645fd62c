// String helpers. On Debian absl::string_view is not std::string_view, so these bridge the two.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace podreg::internal {

inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

template <typename T>
decltype(auto) ForStrCat(const T& value) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return ToAbsl(value);
  } else {
    return value;
  }
}

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  return absl::StrCat(ForStrCat(parts)...);
}

// An unset variable reads as empty.
inline std::string Env(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing else reads it
  return value == nullptr ? "" : value;
}

bool IsUtf8(std::string_view text);

// Makes foreign text safe for one line of a message or a table: control characters and invalid
// UTF-8 are escaped, and anything past `limit` bytes is cut.
std::string Printable(std::string_view text, size_t limit = std::string_view::npos);

// Printable, short, and in double quotes.
std::string Quote(std::string_view text);

std::string ErrnoText(int error);

// 16 hex digits that cannot be guessed, also by a process that was forked from this one.
std::string RandomId();

}  // namespace podreg::internal
