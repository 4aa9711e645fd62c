#include "client/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "rapidjson/encodedstream.h"
#include "rapidjson/memorystream.h"

namespace podreg::internal {
namespace {

template <typename Encoding>
absl::StatusOr<std::string> FromUtf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return Invalid("the UTF-16 text is cut short");
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::EncodedInputStream<Encoding, rapidjson::MemoryStream> input(memory);
  rapidjson::StringBuffer output;
  while (input.Peek() != 0) {
    if (!rapidjson::Transcoder<Encoding, rapidjson::UTF8<>>::Transcode(input, output)) break;
  }
  if (input.Peek() != 0 || memory.Tell() < bytes.size()) return Invalid("not valid UTF-16 text");
  return std::string(output.GetString(), output.GetSize());
}

absl::StatusOr<std::string> ToUtf8(std::string_view bytes) {
  // Without a mark, the zero half of a first ASCII character gives the byte order away.
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0)) {
    return FromUtf16<rapidjson::UTF16LE<char16_t>>(bytes);
  }
  if (bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0)) {
    return FromUtf16<rapidjson::UTF16BE<char16_t>>(bytes);
  }
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return std::string(bytes);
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
  PODREG_ASSIGN_OR_RETURN(std::string text, ToUtf8(bytes));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!IsUtf8(ToStd(line)) || line.find('\0') != absl::string_view::npos) {
      return Invalid("line ", number, ": not UTF-8 or UTF-16 text; save the file as UTF-8");
    }
  }
  return text;
}

}  // namespace podreg::internal
