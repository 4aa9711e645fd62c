#include "client/http/trust.h"

#include <curl/curl.h>

#include <filesystem>
#include <set>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/base/file.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

constexpr Duration kFileLifetime = std::chrono::minutes(1);

// Whether it decodes to one DER sequence, with nothing missing.
bool IsWhole(absl::string_view base64) {
  std::string der;
  if (!absl::Base64Unescape(base64, &der) || der.size() < 2 || der[0] != '\x30') return false;
  const auto first = static_cast<unsigned char>(der[1]);
  const size_t length_bytes = first < 0x80 ? 0 : first - 0x80U;
  size_t length = first < 0x80 ? first : 0;
  for (const char byte : der.substr(2, length_bytes)) {
    length = length << 8U | static_cast<unsigned char>(byte);
  }
  return der.size() == 2 + length_bytes + length;
}

// Go skips whatever else a file holds, where OpenSSL would refuse all of it for one damaged block.
void AddCertificates(const std::string& text, std::set<std::string>& certificates) {
  constexpr absl::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr absl::string_view kEnd = "-----END CERTIFICATE-----";
  for (const absl::string_view block : absl::StrSplit(text, kBegin)) {
    const size_t end = block.find(kEnd);
    if (end != absl::string_view::npos && IsWhole(block.substr(0, end))) {
      certificates.insert(Cat(kBegin, block.substr(0, end), kEnd, "\n"));
    }
  }
}

std::vector<std::string> SystemFiles() {
  std::vector<std::string> files = {Env("SSL_CERT_FILE")};
  if (files.front().empty()) {
    const char* bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    files = {bundle == nullptr ? "" : bundle, "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"};
  }
  std::string folders = Env("SSL_CERT_DIR");
  if (folders.empty()) {
    folders = "/etc/ssl/certs:/etc/pki/tls/certs";
  } else if (Env("SSL_CERT_FILE").empty()) {
    files.insert(files.end(),
                 {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"});
  }
  for (const absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(ToStd(folder), error), end;
         !error && entry != end; entry.increment(error)) {
      if (std::error_code ignored; entry->is_regular_file(ignored)) files.push_back(entry->path());
    }
  }
  return files;
}

}  // namespace

std::string Trust::Get() {
  const MutexLock lock(mutex_);
  if (clock_->Now() < expiry_) return pem_;
  expiry_ = After(kFileLifetime, clock_->Now());
  std::set<std::string> certificates;
  if (is_the_systems()) {
    for (const std::string& path : SystemFiles()) {
      AddCertificates(ReadFile(path).value_or(""), certificates);
    }
  } else {
    // A pipe, as from a shell's <(...), can be read only once.
    std::error_code ignored;
    const bool is_file = std::filesystem::is_regular_file(authority_.path, ignored);
    AddCertificates(is_file ? ReadFile(authority_.path).value_or("") : pem_, certificates);
  }
  // A file caught in mid-rotation is empty or missing, so the last value stands in for it.
  if (!certificates.empty()) pem_ = absl::StrJoin(certificates, "");
  return pem_;
}

void Trust::Expire() {
  const MutexLock lock(mutex_);
  expiry_ = Deadline::min();
}

}  // namespace podreg::internal
