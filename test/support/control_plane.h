// A real etcd and kube-apiserver on loopback. Their binaries come from KUBEBUILDER_ASSETS or PATH.
#pragma once

#include <optional>
#include <string>

#include "test/support/http.h"
#include "test/support/process.h"

namespace podreg::test {

class ControlPlane {
 public:
  // Returns once the API server is ready.
  explicit ControlPlane(Argv extra_flags = {});

  int port() const { return port_; }
  std::string url() const { return "https://127.0.0.1:" + std::to_string(port_); }
  std::string ca_file() const { return dir_ / "certs/apiserver.crt"; }
  const std::string& admin_token() const { return admin_token_; }
  const std::string& admin_kubeconfig() const { return admin_kubeconfig_; }

  // Writes a kubeconfig and returns its path. An empty `server` means url().
  std::string Kubeconfig(const std::string& token, const std::string& namespace_name,
                         const std::string& server = "") const;

  // Writes NAME.crt and NAME.key for the user NAME into `directory`.
  void IssueCertificate(const std::string& name, const TempDir& directory) const;

  // As the administrator, unless a token is given. A PATCH is a merge patch.
  HttpReply Try(const std::string& method, const std::string& path, const std::string& body = "",
                const std::string& token = "") const;
  // Returns the body, and throws unless it succeeds.
  std::string Call(const std::string& method, const std::string& path,
                   const std::string& body = "") const;
  std::string Kubectl(Argv arguments, const std::string& input = "") const;

  // The watches that are open on a resource, by the server's own metrics.
  int OpenWatches(const std::string& plural, const std::string& scope = "namespace") const;
  // The sum over the server's metric lines that start with `name` and hold every one of `labels`.
  double Metric(const std::string& name, const Argv& labels) const;

  // Makes pods for Deployments, and slices for Services.
  void StartControllers();

  void KillApiServer() { api_server_.reset(); }
  void StartApiServer();
  void SignalApiServer(int number) const { api_server_.value().Signal(number); }
  void SignalEtcd(int number) const { etcd_.value().Signal(number); }
  // Stops both servers and starts them with no data.
  void Wipe();
  // Discards etcd's history.
  void Compact() const;

  static std::string Binary(const std::string& name);

 private:
  void StartEtcd();
  std::string etcd_url() const { return "http://127.0.0.1:" + std::to_string(etcd_port_); }

  const TempDir dir_;
  const Argv extra_flags_;
  const int port_ = FreePort();
  const int etcd_port_ = FreePort();
  const int etcd_peer_port_ = FreePort();
  std::string admin_token_;
  std::string admin_kubeconfig_;
  std::optional<Process> etcd_;
  std::optional<Process> api_server_;
  std::optional<Process> controllers_;
};

}  // namespace podreg::test
