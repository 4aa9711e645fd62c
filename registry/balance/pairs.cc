#include "registry/balance/pairs.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/base/status.h"

namespace podreg::internal {

absl::StatusOr<Metadata> TakePairs(std::string_view& text) {
  Metadata pairs;
  if (!text.ends_with(')')) return pairs;
  const size_t open = text.rfind('(');
  if (open == std::string_view::npos || text.find(')', open) + 1 != text.size()) {
    return Invalid("its last ')' has no '('");
  }
  const std::string_view list = text.substr(open + 1, text.size() - open - 2);
  for (const absl::string_view pair : absl::StrSplit(ToAbsl(list), ',')) {
    const size_t equals = pair.find('=');
    const std::string key(absl::StripAsciiWhitespace(pair.substr(0, equals)));
    if (equals == absl::string_view::npos || key.empty())
      return Invalid(Quote(ToStd(pair)), " is not KEY=VALUE");
    if (!pairs.emplace(key, absl::StripAsciiWhitespace(pair.substr(equals + 1))).second) {
      return Invalid("the key ", Quote(key), " appears twice");
    }
  }
  text = text.substr(0, open);
  return pairs;
}

}  // namespace podreg::internal
