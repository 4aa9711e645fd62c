// Cuts a stream of JSON into pieces small enough to parse whole. RapidJSON cannot be fed in parts.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace podreg::internal {

// The stream is a series of objects. Out of each it lifts the objects under one top-level key (the
// value itself, or the elements of an array there), and leaves the rest as the envelope. It only
// matches brackets and quotes; the parser that gets the pieces finds any other mistake.
class JsonFramer {
 public:
  using Handler = std::function<absl::Status(std::string_view json)>;

  // With an empty `key`, nothing is lifted.
  JsonFramer(std::string_view key, Handler on_lifted, Handler on_envelope)
      : key_(key), on_lifted_(std::move(on_lifted)), on_envelope_(std::move(on_envelope)) {}

  absl::Status Feed(std::string_view bytes);

  bool between_objects() const { return depth_ == 0; }

 private:
  // Consumes bytes up to and including the next one that matters.
  absl::Status Step(std::string_view& bytes);
  absl::Status Open(char bracket);
  absl::Status Close();
  std::string& piece() { return lifted_depth_ == 0 ? envelope_ : lifted_; }

  const std::string key_;
  const Handler on_lifted_;
  const Handler on_envelope_;

  std::string envelope_;
  std::string lifted_;
  size_t depth_ = 0;
  // The depth of the object being lifted, or 0.
  size_t lifted_depth_ = 0;
  size_t string_start_ = 0;
  bool under_key_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace podreg::internal
