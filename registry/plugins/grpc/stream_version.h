// What a response has in version_info. A stock client repeats its last one to the next replica,
// which so learns what the client has.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/base/hash.h"
#include "client/base/strings.h"

namespace podreg::internal {

// "MOVES/POSITION/NAME:CONTENT,..."
struct StreamVersion {
  // How many replicas in a row could not serve the client well.
  uint32_t moves = 0;
  // As Registry::Position.
  std::string position{};
  // For listeners and clusters: from the digest of each name to that of what it says.
  std::map<uint32_t, uint32_t> digests{};

  static uint32_t Digest(std::string_view text) { return static_cast<uint32_t>(StableHash(text)); }

  // Another server's text says nothing.
  static StreamVersion Parse(const std::string& text) {
    StreamVersion version;
    std::vector<absl::string_view> fields = absl::StrSplit(text, absl::MaxSplits('/', 2));
    if (fields.size() < 2 || !absl::SimpleAtoi(fields[0], &version.moves)) return {};
    fields.resize(3);
    version.position = std::string(fields[1]);
    for (const absl::string_view entry : absl::StrSplit(fields[2], ',')) {
      const std::pair<absl::string_view, absl::string_view> pair = absl::StrSplit(entry, ':');
      uint32_t name = 0;
      uint32_t content = 0;
      if (absl::SimpleHexAtoi(pair.first, &name) && absl::SimpleHexAtoi(pair.second, &content))
        version.digests[name] = content;
    }
    return version;
  }

  std::string ToString() const {
    std::string text = Cat(moves, "/", position, "/");
    for (const auto& [name, content] : digests)
      absl::StrAppend(&text, absl::Hex(name), ":", absl::Hex(content), ",");
    return text;
  }
};

}  // namespace podreg::internal
