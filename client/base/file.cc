#include "client/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "rapidjson/encodedstream.h"
#include "rapidjson/memorystream.h"

namespace podreg::internal {
namespace {

using AnyUtfStream = rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>;

// RapidJSON wants four bytes, and without a mark two ASCII characters. The first two bytes, twice,
// give it that for a file that is only a mark, or that starts with "#" and a word of any script.
rapidjson::UTFType EncodingOfStart(std::string_view bytes) {
  const std::string start = Cat(bytes.substr(0, 2), bytes.substr(0, 2));
  rapidjson::MemoryStream memory(start.data(), start.size());
  return AnyUtfStream(memory).GetType();
}

}  // namespace

void Descriptor::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name) {
  std::string content;
  std::array<char, 16384> chunk;
  while (content.size() <= kMaxFileBytes) {
    const ssize_t count = read(fd, chunk.data(), chunk.size());
    if (count == 0) return content;
    if (count > 0) {
      content.append(chunk.data(), static_cast<size_t>(count));
    } else if (errno != EINTR) {
      return Invalid("cannot read ", name, ": ", ErrnoText(errno));
    }
  }
  return Invalid(name, " is larger than the limit of ", kMaxFileBytes / kMiB, " MiB");
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const int error = errno;
  // A key pasted where its path belongs must not come back in the message.
  const bool pasted = path.size() > 1000 || path.find('\n') != std::string::npos ||
                      path.find("LS0tLS1CRUdJTi") != std::string::npos;
  const std::string name = pasted ? "a path that looks like a file's content" : Printable(path);
  if (file.get() < 0) return Invalid("cannot read ", name, ": ", ErrnoText(error));
  return ReadToEnd(file.get(), name);
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  AnyUtfStream input(memory, EncodingOfStart(bytes));
  rapidjson::StringBuffer output;
  bool valid = true;
  while (valid && input.Peek() != 0) valid = ToUtf8::Transcode(input, output);

  absl::string_view decoded(output.GetString(), output.GetSize());
  // Editors that each add a mark leave several.
  while (absl::ConsumePrefix(&decoded, "\uFEFF")) {
  }
  std::string text = absl::StrReplaceAll(decoded, {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool whole = input.GetType() == rapidjson::kUTF8 || bytes.size() % 2 == 0;
  if (!valid || !whole || memory.Tell() < bytes.size()) {
    return Invalid("line ", 1 + std::ranges::count(text, '\n'),
                   ": not UTF-8 or UTF-16 text; save the file as UTF-8");
  }
  return text;
}

}  // namespace podreg::internal
