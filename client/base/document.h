// A YAML or JSON file as a plain tree that remembers its lines.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/base/status.h"

namespace podreg::internal {

struct Document {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 0;
  // A scalar exactly as written, so that 1.10 stays "1.10".
  std::string text{};
  bool quoted = false;
  // For a member of a map.
  std::string key{};
  int key_line = 0;
  std::vector<Document> children{};

  // A null document if there is no such member.
  const Document& operator[](std::string_view name) const;

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return Invalid("line ", key_line != 0 ? key_line : line, ": ", parts...);
  }

  // An error unless this is null or of the `wanted` kind.
  absl::Status Expect(Kind wanted) const;

  // For a name, an address or a token: a scalar, with no unquoted false space at either end.
  absl::Status ExpectWord() const;

  // For where a key, a map or a list should be: an error if a known mistake made this plain text.
  absl::Status CheckPlainText() const;
};

enum class Syntax {
  kStrict,
  // As kubectl reads: the last of a repeated key wins, and faulty JSON may still be good YAML.
  kLenient,
};

// Every non-empty document in `bytes`, with aliases and merge keys expanded. Errors name the line
// and the cause, and never quote a value.
absl::StatusOr<std::vector<Document>> ParseDocuments(std::string_view bytes, Syntax syntax);

// Adds the text of the line that `error` names, if it names one. Not for a file that holds secrets.
absl::Status ShowLine(const absl::Status& error, std::string_view bytes);

std::string ToJson(const Document& document);

}  // namespace podreg::internal
