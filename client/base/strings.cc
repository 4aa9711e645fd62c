#include "client/base/strings.h"

#include <random>
#include <system_error>

#include "client/base/json.h"
#include "rapidjson/memorystream.h"

namespace podreg::internal {
namespace {

// The length of the character that `text` starts with, or 0 if it is not valid UTF-8.
size_t NextCharacter(std::string_view text, unsigned& code_point) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  return rapidjson::UTF8<>::Decode(stream, &code_point) ? stream.Tell() : 0;
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    unsigned code_point = 0;
    const size_t length = NextCharacter(text, code_point);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string Printable(std::string_view text, size_t limit) {
  std::string out;
  while (!text.empty()) {
    if (out.size() >= limit) return out + "...";
    unsigned code_point = 0;
    const size_t length = NextCharacter(text, code_point);
    const bool control = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
    if (length == 0 || control) {
      const auto byte = static_cast<unsigned char>(text.front());
      out += byte == '\n' ? "\\n" : Cat("\\x", absl::Hex(byte, absl::kZeroPad2));
      text.remove_prefix(1);
    } else {
      out += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return out;
}

std::string Quote(std::string_view text) { return Cat("\"", Printable(text, 120), "\""); }

std::string ErrnoText(int error) { return std::generic_category().message(error); }

std::string RandomId() {
  std::random_device random;
  return Cat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

}  // namespace podreg::internal
