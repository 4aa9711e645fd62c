// Every way to reach a cluster, each compared with kubectl on the same files.
#include <csignal>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

struct Connecting : InCluster {
  TempDir dir;
  std::string server = Cat("server: '", cluster.url(), "'");
  std::string trusted = Cat(server, ", certificate-authority: ca.crt");
  std::string token = "token: " + space.token();

  Connecting() {
    dir.Write("ca.crt", ReadFile(cluster.ca_file()));
    dir.Write("token", space.token() + "\n");
    cluster.IssueCertificate("carol", dir);
  }

  std::string Data(const std::string& file) const {
    return absl::Base64Escape(ReadFile(dir / file));
  }

  std::string Text(const std::string& cluster_fields, const std::string& user_fields) const {
    return Cat("apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts:\n",
               "- {name: c, context: {cluster: k, user: u, namespace: ", space.name(), "}}\n",
               "- {name: other, context: {cluster: k, user: u}}\n",
               "clusters:\n- {name: k, cluster: {", cluster_fields, "}}\n",
               "users:\n- {name: u, user: {", user_fields, "}}\n");
  }

  std::string Plugin(const std::string& version, const std::string& status) const {
    const std::string api = "client.authentication.k8s.io/" + version;
    dir.Write("reply", Cat(R"({"kind":"ExecCredential","apiVersion":")", api, R"(","status":{)",
                           status, "}}"));
    dir.WriteScript("bin/plugin", "cat \"$1/$FILE\"");
    return Cat("exec: {apiVersion: ", api,
               ", command: bin/plugin, interactiveMode: Never, args: ['", dir.path(),
               "'], env: [{name: FILE, value: reply}]}");
  }

  // Nobody here may list Secrets, and the refusal names the user and the namespace.
  static absl::Status Probe(const ClientOptions& options) {
    const auto client = Connect(options);
    return client.ok() ? (*client)->List({.resource = {.plural = "secrets"}}, {}).status()
                       : client.status();
  }

  void ExpectAsKubectl(const std::string& user, const ClientOptions& options = {}) const {
    Argv kubectl{ControlPlane::Binary("kubectl"), "get", "secrets", "--cache-dir", dir / "cache"};
    if (!options.context.empty()) kubectl.push_back("--context=" + options.context);
    const std::string said = Run(kubectl).err;
    INFO(said);
    const size_t start = said.find("User \"");
    REQUIRE(start != std::string::npos);
    const std::string who_and_where = said.substr(start, said.find('\n', start) - start);
    CHECK(Contains(who_and_where, user + "\" cannot list"));
    CHECK(Fails(Probe(options), Code::kPermissionDenied, who_and_where));
  }

  void ExpectFileAsKubectl(const std::string& text, const std::string& user = ":app") const {
    INFO(text.substr(0, 500));
    const ScopedEnv path("KUBECONFIG", dir.Write("config", text));
    ExpectAsKubectl(user);
  }
};

TEST_CASE_METHOD(Connecting, "each kind of credential gives kubectl's identity", "[connect]") {
  ExpectFileAsKubectl(Text(trusted, token));
  ExpectFileAsKubectl(Text(trusted, "tokenFile: ./token, token: loses"));
  ExpectFileAsKubectl(Text(trusted, "client-certificate: carol.crt, client-key: carol.key"),
                      "carol");
  ExpectFileAsKubectl(Text(Cat(server, ", certificate-authority-data: ", Data("ca.crt")),
                           Cat("client-certificate-data: ", Data("carol.crt"),
                               ", client-key-data: ", Data("carol.key"))),
                      "carol");
  ExpectFileAsKubectl(Text(trusted, Plugin("v1", Cat(R"("token":")", space.token(), "\""))));
  const std::string certificate =
      Cat(R"("clientCertificateData":")", absl::CEscape(ReadFile(dir / "carol.crt")),
          R"(","clientKeyData":")", absl::CEscape(ReadFile(dir / "carol.key")), "\"");
  ExpectFileAsKubectl(Text(trusted, Plugin("v1beta1", certificate)), "carol");
  ExpectFileAsKubectl(Text(trusted, token + ", " + Plugin("v1", certificate)));
}

TEST_CASE_METHOD(Connecting, "each way to save a kubeconfig reads as in kubectl", "[connect]") {
  const std::string yaml = Text(trusted, token);
  ExpectFileAsKubectl("\xEF\xBB\xBF" + absl::StrReplaceAll(yaml, {{"\n", "\r\n"}}));
  ExpectFileAsKubectl(MustRun({ControlPlane::Binary("kubectl"), "config", "view", "--raw",
                               "--flatten", "-o", "json", "--kubeconfig", dir / "config"}));

  std::string json = ReadFile(dir / "config");
  ExpectFileAsKubectl(json.insert(json.rfind('}'), ","));
  ExpectFileAsKubectl("current-context: other\n" + yaml);

  // The first file wins each name, and a path is relative to the file that holds it.
  dir.Write("first/secret", space.token());
  dir.Write("first/config", "users: [{name: u, user: {tokenFile: secret}}]\n");
  dir.Write("second", Text(trusted, "token: loses"));
  dir.Write("third", "current-context: other\n");
  const ScopedEnv list("KUBECONFIG", Cat(dir / "absent", ":", dir / "first/config",
                                         "::", dir / "second", ":", dir / "third"));
  ExpectAsKubectl(":app");
  ExpectAsKubectl(":app", {.context = "other"});
}

TEST_CASE_METHOD(Connecting, "each route to the server works as in kubectl", "[connect]") {
  ExpectFileAsKubectl(Text(server + ", insecure-skip-tls-verify: true", token));
  const Relay ipv6(cluster.port(), Relay::Kind::kIpv6);
  const std::string by_ipv6 =
      Cat("server: 'https://[::1]:", ipv6.port(), "/', certificate-authority: ca.crt");
  ExpectFileAsKubectl(Text(by_ipv6 + ", tls-server-name: kubernetes.default.svc", token));
  CHECK(Fails(Probe({.kubeconfig = dir.Write("config", Text(by_ipv6, token))}),
              Code::kFailedPrecondition, "certificate"));

  const Relay proxy(cluster.port(), Relay::Kind::kHttpProxy);
  const std::string proxied = Cat(trusted, ", proxy-url: 'http://127.0.0.1:", proxy.port(), "'");
  ExpectFileAsKubectl(Text(proxied, token));
  ExpectFileAsKubectl(Text(proxied + ", tls-server-name: kubernetes.default", token));
  const size_t tunnels = proxy.tunnels().size();
  CHECK(Fails(Probe({.kubeconfig = dir / "config"}), Code::kPermissionDenied));
  CHECK(proxy.tunnels().substr(tunnels).starts_with(Cat("CONNECT 127.0.0.1:", cluster.port())));
  CHECK_FALSE(Contains(proxy.tunnels(), space.token()));

  const int port = FreePort();
  Process gateway({ControlPlane::Binary("kubectl"), "proxy", "--kubeconfig", space.kubeconfig(),
                   "--api-prefix=/k8s/one/", Cat("--port=", port)});
  gateway.AwaitOutput("Starting to serve");
  ExpectFileAsKubectl(Text(Cat("server: 'http://127.0.0.1:", port, "/k8s/one'"), ""));
}

TEST_CASE_METHOD(Connecting, "only the given authority is trusted", "[connect]") {
  // The real authority is among the system's.
  MustRun({"openssl", "rehash", dir.path()});
  const ScopedEnv file("SSL_CERT_FILE", dir / "ca.crt");
  const ScopedEnv folder("SSL_CERT_DIR", dir.path());
  ExpectFileAsKubectl(Text(server, token));
  CHECK(Fails(Probe({.kubeconfig = dir.Write(
                         "config", Text(server + ", certificate-authority: carol.crt", token))}),
              Code::kFailedPrecondition, "certificate"));
  CHECK(Fails(Probe({.kubeconfig = dir.Write(
                         "config", Text(trusted + ", tls-server-name: wrong.invalid", token))}),
              Code::kFailedPrecondition, "wrong.invalid"));
}

TEST_CASE_METHOD(Connecting, "closing a connection leaves the host's SIGPIPE alone", "[connect]") {
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, nullptr);
  // A pending signal is dropped the moment that it is ignored.
  REQUIRE(raise(SIGPIPE) == 0);
  CHECK(Fails(Probe(space.Options().connection), Code::kPermissionDenied));
  const timespec no_wait{};
  CHECK(sigtimedwait(&pipe, nullptr, &no_wait) == SIGPIPE);
  pthread_sigmask(SIG_UNBLOCK, &pipe, nullptr);
}

TEST_CASE_METHOD(Connecting, "a key with a passphrase is refused", "[connect]") {
  MustRun({"openssl", "pkey", "-in", dir / "carol.key", "-aes128", "-passout", "pass:x", "-out",
           dir / "locked.key"});
  CHECK(Fails(Probe({.kubeconfig = dir.Write(
                         "config",
                         Text(trusted, "client-certificate: carol.crt, client-key: locked.key"))}),
              Code::kUnauthenticated, "passphrase"));
}

TEST_CASE_METHOD(Connecting, "a pod's service account works, and its token rotates", "[connect]") {
  dir.Write("namespace", space.name());
  dir.Write("token", "expired");
  const ScopedEnv host("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  const ScopedEnv port("KUBERNETES_SERVICE_PORT", Cat(cluster.port()));
  const auto client =
      Must(Connect({.service_account_dir = dir.path(), .clock = std::make_shared<ManualClock>()}));
  CHECK(
      Fails(client->List({.resource = Resource::Pods()}, {}), Code::kUnauthenticated, "HTTP 401"));
  dir.Write("token", space.token());
  CHECK(client->List({.resource = Resource::Pods()}, {}).ok());
  CHECK(client->default_namespace() == space.name());
}

TEST_CASE_METHOD(InCluster, "the shipped rights suffice, and the policy keeps a pod to itself",
                 "[connect]") {
  cluster.Kubectl({"-n", space.name(), "apply", "-f", SourcePath("docs/deploy/rbac.yaml")});
  space.AddPod("mine", {.account = "podreg", .labels = {{"app", "s"}}});
  space.AddPod("other");
  const std::string token = space.IssueToken("podreg", "mine");
  const auto open = [&](const std::string& as, const std::string& pod) {
    return Must(OpenRegistry("kubernetes",
                             {.connection = {.kubeconfig = cluster.Kubeconfig(as, space.name())},
                              .dialects = {Dialect::kMicroMu, Dialect::kGoMicro},
                              .pod = pod}));
  };
  const auto patch = [&](const std::string& pod, const std::string& body) {
    return cluster.Try("PATCH", space.Path("pods/" + pod + "?dryRun=All"), body, token).code;
  };
  const std::string new_image =
      R"({"spec":{"containers":[{"name":"app","image":"evil"},{"name":"sidecar","image":"none"}]}})";
  const Service service{.name = "s", .nodes = {{.address = ":1"}}};
  const auto reader = open(space.IssueToken("podreg-reader"), "mine");
  REQUIRE(Eventually([&] { return reader->ListServices().ok(); }));
  CHECK(Fails(reader->Register(service), Code::kPermissionDenied, "needs \"patch\" on pods"));

  cluster.Kubectl({"apply", "-f", SourcePath("docs/deploy/own-pod-policy.yaml")});
  REQUIRE(
      Eventually([&] { return patch("mine", "{}") == 200 && patch("other", new_image) == 403; }));
  CHECK(patch("mine", new_image) == 403);
  CHECK(patch("mine", R"({"metadata":{"labels":{"app":"x"}}})") == 403);
  CHECK(patch("mine", R"({"metadata":{"annotations":{"note":"x"}}})") == 403);
  CHECK(patch("mine", R"({"metadata":{"finalizers":["a.b/c"]}})") == 403);
  const absl::Status refusal = open(token, "other")->Register(service);
  CHECK(Fails(refusal, Code::kPermissionDenied, "may patch only itself"));
  CHECK_FALSE(Contains(refusal.ToString(), "rbac.yaml"));
  const Announcement announcement = Must(open(token, "mine")->Announce(service));
  CHECK(Eventually([&] { return Resolve(*reader, "s").size() == 1; }));
  CHECK(announcement.Withdraw().ok());
}

TEST_CASE_METHOD(Connecting, "after a 401 a new login counts, in the same context and cluster",
                 "[connect]") {
  const std::string path = dir.Write("config", Text(trusted, "token: revoked"));
  const auto client = Must(Connect({.kubeconfig = path}));
  const auto list = [&] { return client->List({.resource = Resource::Pods()}).status(); };
  const std::string as_another =
      absl::StrReplaceAll(Text(trusted, "token: revoked"),
                          {{"current-context: c", "current-context: other"},
                           {"user: u}}", "user: v}}"},
                           {"users:\n", "users:\n- {name: v, user: {" + token + "}}\n"}});
  for (const std::string& useless : {std::string("users: [half"), std::string(),
                                     Text("server: 'https://127.0.0.1:1'", token), as_another}) {
    dir.Write("config", useless);
    CHECK(Fails(list(), Code::kUnauthenticated, "HTTP 401"));
  }
  const bool by_plugin = GENERATE(false, true);
  dir.Write(
      "config",
      Text(trusted, by_plugin ? Plugin("v1", Cat(R"("token":")", space.token(), "\"")) : token));
  CHECK(list().ok());
}

}  // namespace
}  // namespace podreg::test
