#include "client/http/destination.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/base/host_port.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

std::string TakeCurlString(char* text) {
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return text == nullptr ? "" : text;
}

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string Part(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  curl_url_get(url, part, &text, CURLU_DEFAULT_PORT);
  return TakeCurlString(text);
}

std::string EitherEnv(const char* upper, const char* lower) {
  return Env(upper).empty() ? Env(lower) : Env(upper);
}

bool IsLoopback(const std::string& host) {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "[::1]" || (numeric && host.starts_with("127."));
}

// The bits of an IP address, as '0' and '1'. Empty for anything else.
std::string Bits(absl::string_view host) {
  const std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const bool ipv6 = absl::StrContains(bare, ':');
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  std::string bits;
  if (inet_pton(ipv6 ? AF_INET6 : AF_INET, bare.c_str(), bytes.data()) != 1) return bits;
  for (size_t i = 0; i < (ipv6 ? 16U : 4U); ++i) bits += std::bitset<8>(bytes.at(i)).to_string();
  return bits;
}

// An entry of NO_PROXY is "*", a CIDR range, or an address or domain with an optional port.
bool Covers(absl::string_view entry, const std::string& host, const std::string& port) {
  if (entry == "*") return true;
  const std::string address = Bits(host);
  const size_t slash = entry.find('/');
  if (size_t length = 0; slash != absl::string_view::npos) {
    const std::string range = Bits(entry.substr(0, slash));
    return absl::SimpleAtoi(entry.substr(slash + 1), &length) && !range.empty() &&
           range.size() == address.size() && range.substr(0, length) == address.substr(0, length);
  }
  if (Bits(entry).empty()) absl::ConsumeSuffix(&entry, Cat(":", port));
  if (!address.empty()) return Bits(entry) == address;
  absl::ConsumePrefix(&entry, "*");
  if (absl::StartsWith(entry, ".")) return absl::EndsWithIgnoreCase(host, entry);
  return !entry.empty() && absl::EndsWithIgnoreCase(Cat(".", host), Cat(".", entry));
}

bool IsExempt(const std::string& host, const std::string& port) {
  const std::vector<std::string> entries = absl::StrSplit(EitherEnv("NO_PROXY", "no_proxy"), ',');
  return std::ranges::any_of(entries, [&](const std::string& entry) {
    return Covers(absl::StripAsciiWhitespace(entry), host, port);
  });
}

// As Go reads it: HTTP unless it says otherwise, and on the scheme's own port.
absl::StatusOr<Proxy> ParseProxy(std::string text, const std::string& tls_server_name) {
  if (!absl::StrContains(text, "://")) text.insert(0, "http://");
  const Url url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK) {
    return Invalid("the proxy, from proxy-url, HTTPS_PROXY or HTTP_PROXY, is not a URL");
  }
  const std::string scheme = Part(url.get(), CURLUPART_SCHEME);
  Proxy proxy;
  proxy.tls = scheme == "https";
  proxy.host = Part(url.get(), CURLUPART_HOST);
  proxy.port = Part(url.get(), CURLUPART_PORT);
  if (proxy.port.empty()) proxy.port = "1080";
  curl_url_set(url.get(), CURLUPART_PORT, proxy.port.c_str(), 0);
  // To Go, socks5 means that the proxy resolves names.
  if (scheme == "socks5") {
    curl_url_set(url.get(), CURLUPART_SCHEME, "socks5h", CURLU_NON_SUPPORT_SCHEME);
  }
  // Go has one set of TLS settings for the proxy and the server, the name included.
  if (proxy.tls && !tls_server_name.empty() && tls_server_name != proxy.host) {
    proxy.tls_name = tls_server_name;
    curl_url_set(url.get(), CURLUPART_HOST, tls_server_name.c_str(), 0);
  }
  proxy.url = Part(url.get(), CURLUPART_URL);
  return proxy;
}

}  // namespace

absl::StatusOr<Destination> ChooseDestination(const Config& config) {
  std::string server = config.server;
  if (!absl::StrContains(server, "://")) {
    const bool has_tls_settings = config.skip_tls_verify || !config.user.certificate.empty() ||
                                  !config.certificate_authority.empty();
    server.insert(0, has_tls_settings ? "https://" : "http://");
  }
  const Url url(curl_url(), curl_url_cleanup);
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, server.c_str(), 0) == CURLUE_OK;
  const std::string scheme = Part(url.get(), CURLUPART_SCHEME);
  if (!parsed || (scheme != "https" && scheme != "http")) {
    return Invalid("the server ", absl::StrContains(server, '@') ? "" : Quote(config.server) + " ",
                   "is not an https:// or http:// URL");
  }
  const std::string host = Part(url.get(), CURLUPART_HOST);
  const std::string port = Part(url.get(), CURLUPART_PORT);
  const std::string prefix(absl::StripSuffix(Part(url.get(), CURLUPART_PATH), "/"));

  Destination destination;
  destination.tls = scheme == "https";
  destination.authority = JoinHostPort(host, port);
  destination.display = Cat(scheme, "://", destination.authority, prefix);
  destination.base_url = destination.tls && !config.tls_server_name.empty()
                             ? Cat("https://", JoinHostPort(config.tls_server_name, port), prefix)
                             : destination.display;
  destination.host_header = port == (destination.tls ? "443" : "80") ? host : destination.authority;
  // Go's rules, not libcurl's: no ALL_PROXY, and no proxy from the environment for loopback.
  std::string proxy = config.proxy_url;
  if (proxy.empty() && !IsLoopback(host) && !IsExempt(host, port)) {
    proxy = destination.tls ? EitherEnv("HTTPS_PROXY", "https_proxy")
                            : EitherEnv("HTTP_PROXY", "http_proxy");
  }
  if (proxy.empty()) return destination;
  const bool checks_name = destination.tls && !config.skip_tls_verify;
  PODREG_ASSIGN_OR_RETURN(destination.proxy,
                          ParseProxy(proxy, checks_name ? config.tls_server_name : ""));
  return destination;
}

std::string UrlEscape(std::string_view text) {
  if (text.empty()) return "";
  return TakeCurlString(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
}

}  // namespace podreg::internal
