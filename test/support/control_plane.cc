#include "test/support/control_plane.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/base/json.h"
#include "client/base/strings.h"

namespace podreg::test {

using internal::Cat;

ControlPlane::ControlPlane(Argv extra_flags) : extra_flags_(std::move(extra_flags)) {
  admin_token_ = MustRun({"openssl", "rand", "-hex", "16"});
  absl::StripAsciiWhitespace(&admin_token_);
  dir_.Write("tokens.csv", admin_token_ + ",admin,admin,system:masters\n");
  MustRun({"openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out",
           dir_ / "signing.key"});
  MustRun({"openssl", "req", "-x509", "-key", dir_ / "signing.key", "-subj", "/CN=clients", "-out",
           dir_ / "clients.crt"});
  admin_kubeconfig_ = Kubeconfig(admin_token_, "default");
  StartEtcd();
  StartApiServer();
}

std::string ControlPlane::Binary(const std::string& name) {
  const std::string in_assets = Cat(internal::Env("KUBEBUILDER_ASSETS"), "/", name);
  return std::filesystem::is_regular_file(in_assets) ? in_assets : name;
}

void ControlPlane::StartEtcd() {
  const std::string peer = Cat("http://127.0.0.1:", etcd_peer_port_);
  etcd_.emplace(
      Argv{Binary("etcd"), "--data-dir", dir_ / "etcd", "--unsafe-no-fsync", "--listen-client-urls",
           etcd_url(), "--advertise-client-urls", etcd_url(), "--listen-peer-urls", peer,
           "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
           "--heartbeat-interval=20", "--election-timeout=200"},
      ProcessOptions{.env = {{"ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "1s"},
                             {"ETCD_UNSUPPORTED_ARCH", "arm64"}}});
  Process& etcd = *etcd_;
  Await("etcd", [&] {
    if (!etcd.Running())
      throw std::runtime_error("etcd did not start; try ./dev test\n" + etcd.err());
    return Fetch({.url = etcd_url() + "/health"}).code == 200;
  });
}

void ControlPlane::StartApiServer() {
  Argv argv{Binary("kube-apiserver"),
            "--etcd-servers=" + etcd_url(),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            Cat("--secure-port=", port_),
            "--permit-address-sharing",
            "--endpoint-reconciler-type=none",
            "--cert-dir=" + (dir_ / "certs"),
            "--client-ca-file=" + (dir_ / "clients.crt"),
            "--token-auth-file=" + (dir_ / "tokens.csv"),
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=" + (dir_ / "signing.key"),
            "--service-account-signing-key-file=" + (dir_ / "signing.key"),
            "--service-cluster-ip-range=198.51.100.0/24",
            "--disable-admission-plugins=ServiceAccount"};
  argv.insert(argv.end(), extra_flags_.begin(), extra_flags_.end());
  Process& server = api_server_.emplace(argv);
  Await("kube-apiserver", [&] {
    if (!server.Running()) {
      throw std::runtime_error("kube-apiserver did not start; try ./dev test\n" + server.err());
    }
    return Try("GET", "/readyz").code == 200 &&
           Try("GET", "/api/v1/namespaces/default").code == 200;
  });
}

void ControlPlane::StartControllers() {
  if (controllers_) return;
  controllers_.emplace(Argv{Binary("kube-controller-manager"), "--kubeconfig=" + admin_kubeconfig_,
                            "--secure-port=0", "--leader-elect=false",
                            "--controllers=deployment,replicaset,endpointslice,garbagecollector",
                            "--max-endpoints-per-slice=2"});
}

void ControlPlane::Wipe() {
  api_server_.reset();
  etcd_.reset();
  std::filesystem::remove_all(dir_ / "etcd");
  StartEtcd();
  StartApiServer();
}

void ControlPlane::Compact() const {
  const auto post = [&](const char* path, const std::string& body) {
    return Fetch({.url = etcd_url() + path, .method = "POST", .body = body});
  };
  internal::JsonParser parser;
  const internal::Json& status = *parser.Parse(post("/v3/maintenance/status", "{}").body).value();
  const std::string_view revision =
      internal::Text(internal::Member(internal::Member(status, "header"), "revision"));
  const HttpReply reply =
      post("/v3/kv/compaction", Cat(R"({"physical":true,"revision":")", revision, "\"}"));
  if (reply.code != 200) throw std::runtime_error("cannot compact etcd: " + reply.body);
}

std::string ControlPlane::Kubeconfig(const std::string& token, const std::string& namespace_name,
                                     const std::string& server) const {
  static std::atomic<int> count = 0;
  return dir_.Write(
      Cat("kubeconfig-", ++count),
      Cat("apiVersion: v1\nkind: Config\ncurrent-context: local\n",
          "contexts: [{name: local, context: {cluster: local, user: local, namespace: '",
          namespace_name, "'}}]\n", "clusters: [{name: local, cluster: {server: '",
          server.empty() ? url() : server, "', certificate-authority: '", ca_file(), "'}}]\n",
          "users: [{name: local, user: {token: '", token, "'}}]\n"));
}

void ControlPlane::IssueCertificate(const std::string& name, const TempDir& directory) const {
  const std::string request = MustRun({"openssl", "req", "-new", "-newkey", "ec", "-pkeyopt",
                                       "ec_paramgen_curve:prime256v1", "-nodes", "-subj",
                                       "/CN=" + name, "-keyout", directory / (name + ".key")});
  MustRun({"openssl", "x509", "-req", "-CA", dir_ / "clients.crt", "-CAkey", dir_ / "signing.key",
           "-out", directory / (name + ".crt")},
          {.input = request});
}

HttpReply ControlPlane::Try(const std::string& method, const std::string& path,
                            const std::string& body, const std::string& token) const {
  return Fetch({.url = url() + path,
                .method = method,
                .body = body,
                .headers = {"Authorization: Bearer " + (token.empty() ? admin_token_ : token),
                            method == "PATCH" ? "Content-Type: application/merge-patch+json"
                                              : "Content-Type: application/json"},
                .ca_file = ca_file()});
}

std::string ControlPlane::Call(const std::string& method, const std::string& path,
                               const std::string& body) const {
  HttpReply reply = Try(method, path, body);
  if (reply.code / 100 == 2) return std::move(reply.body);
  throw std::runtime_error(
      Cat(method, " ", path, ": ", reply.code, " ", reply.body.substr(0, 600)));
}

std::string ControlPlane::Kubectl(Argv arguments, const std::string& input) const {
  arguments.insert(arguments.begin(), {Binary("kubectl"), "--kubeconfig", admin_kubeconfig_,
                                       "--cache-dir", dir_ / "kubectl"});
  return MustRun(arguments, {.input = input});
}

double ControlPlane::Metric(const std::string& name, const Argv& labels) const {
  double sum = 0;
  const std::string metrics = Call("GET", "/metrics");
  for (const absl::string_view piece : absl::StrSplit(metrics, '\n')) {
    const std::string_view line = internal::ToStd(piece);
    if (line.starts_with(name) && std::ranges::all_of(labels, [&](const std::string& label) {
          return Contains(line, label);
        })) {
      sum += std::stod(std::string(line.substr(line.rfind(' '))));
    }
  }
  return sum;
}

int ControlPlane::OpenWatches(const std::string& plural, const std::string& scope) const {
  return static_cast<int>(
      Metric("apiserver_longrunning_requests{",
             {",resource=\"" + plural + "\"", "scope=\"" + scope + "\"", "verb=\"WATCH\""}));
}

}  // namespace podreg::test
