#include "client/http/tls.h"

#include <netdb.h>

#include <array>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

// libcurl has each option twice.
struct PeerOptions {
  CURLoption version, verify_peer, verify_host, file, folder, authorities, certificate, key,
      passphrase;
};
constexpr PeerOptions kServer{CURLOPT_SSLVERSION,   CURLOPT_SSL_VERIFYPEER, CURLOPT_SSL_VERIFYHOST,
                              CURLOPT_CAINFO,       CURLOPT_CAPATH,         CURLOPT_CAINFO_BLOB,
                              CURLOPT_SSLCERT_BLOB, CURLOPT_SSLKEY_BLOB,    CURLOPT_KEYPASSWD};
constexpr PeerOptions kProxy{
    CURLOPT_PROXY_SSLVERSION,   CURLOPT_PROXY_SSL_VERIFYPEER, CURLOPT_PROXY_SSL_VERIFYHOST,
    CURLOPT_PROXY_CAINFO,       CURLOPT_PROXY_CAPATH,         CURLOPT_PROXY_CAINFO_BLOB,
    CURLOPT_PROXY_SSLCERT_BLOB, CURLOPT_PROXY_SSLKEY_BLOB,    CURLOPT_PROXY_KEYPASSWD};

bool SetBlob(CURL* easy, CURLoption option, const std::string& bytes) {
  curl_blob blob{const_cast<char*>(bytes.data()), bytes.size(), CURL_BLOB_COPY};
  return curl_easy_setopt(easy, option, &blob) == CURLE_OK;
}

// Returns false if libcurl cannot take what it must from memory.
bool ConfigurePeer(CURL* easy, const PeerOptions& peer, const TlsSettings& settings,
                   const Identity& identity) {
  curl_easy_setopt(easy, peer.version, static_cast<long>(CURL_SSLVERSION_TLSv1_2));
  if (!settings.verify) {
    curl_easy_setopt(easy, peer.verify_peer, 0L);
    curl_easy_setopt(easy, peer.verify_host, 0L);
  } else if (!settings.authorities.empty() &&
             SetBlob(easy, peer.authorities, settings.authorities)) {
    // libcurl's own authorities stay trusted until both defaults are cleared.
    curl_easy_setopt(easy, peer.file, nullptr);
    curl_easy_setopt(easy, peer.folder, nullptr);
  } else if (settings.systems_authorities) {
    for (const auto& [name, option] :
         {std::pair{"SSL_CERT_FILE", peer.file}, {"SSL_CERT_DIR", peer.folder}}) {
      if (!Env(name).empty()) curl_easy_setopt(easy, option, Env(name).c_str());
    }
  } else {
    return false;
  }
  if (identity.certificate.empty()) return true;
  // GnuTLS accepts a certificate in memory, and never sends it.
  if (absl::StartsWith(curl_version_info(CURLVERSION_NOW)->ssl_version, "GnuTLS")) return false;
  // Without one, libcurl crashes when OpenSSL asks for it.
  curl_easy_setopt(easy, peer.passphrase, "");
  return SetBlob(easy, peer.certificate, identity.certificate) &&
         SetBlob(easy, peer.key, identity.key);
}

}  // namespace

absl::Status ConfigureTls(CURL* easy, const Destination& destination, const TlsSettings& settings,
                          const Identity& identity) {
  if (absl::StrContains(identity.key, "ENCRYPTED PRIVATE KEY") ||
      absl::StrContains(identity.key, "4,ENCRYPTED")) {
    return absl::UnauthenticatedError("the client key has a passphrase, which is not supported");
  }
  if ((!destination.tls || ConfigurePeer(easy, kServer, settings, identity)) &&
      (!destination.proxy.tls || ConfigurePeer(easy, kProxy, settings, identity))) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "this libcurl cannot take certificates from memory; use one that is built on OpenSSL");
}

absl::StatusOr<std::string> ResolveAlias(const Proxy& proxy) {
  const std::string host(absl::StripSuffix(absl::StripPrefix(proxy.host, "["), "]"));
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(
        Cat("cannot resolve the proxy ", host, ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
  std::string entry = Cat(proxy.tls_name, ":", proxy.port);
  for (const addrinfo* next = found; next != nullptr; next = next->ai_next) {
    std::array<char, NI_MAXHOST> address{};
    getnameinfo(next->ai_addr, next->ai_addrlen, address.data(), address.size(), nullptr, 0,
                NI_NUMERICHOST);
    const bool ipv6 = next->ai_family == AF_INET6;
    entry += Cat(next == found ? ":" : ",", ipv6 ? "[" : "", address.data(), ipv6 ? "]" : "");
  }
  return entry;
}

}  // namespace podreg::internal
