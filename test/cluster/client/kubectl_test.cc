// Whatever kubectl reaches, podreg reaches: both commands get the same files and environment.
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

struct Comparing : InCluster {
  TempDir dir;
  std::string server = Cat("server: '", cluster.url(), "'");
  std::string trusted = server + ", certificate-authority: ca.crt";
  std::string token = "token: " + space.token();
  // Put before either command.
  Argv wrapper;
  // Where kubectl goes when it finds no server.
  ScriptedServer nowhere{[](const Exchange& exchange) { exchange.Reply(502, ""); }};
  ScopedEnv fallback{"KUBERNETES_MASTER", nowhere.url()};
  ScopedEnv kubeconfig{"KUBECONFIG", dir / "config"};

  Comparing() {
    dir.Write("ca.crt", ReadFile(cluster.ca_file()));
    space.AddPod("marker", Declaring("marker"));
  }

  void Configure(const std::string& cluster_fields, const std::string& user_fields) const {
    dir.Write("config",
              Cat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u, ",
                  "namespace: ", space.name(), "}}]\nclusters: [{name: k, cluster: {",
                  cluster_fields, "}}]\nusers: [{name: u, user: {", user_fields, "}}]\n"));
  }

  // The plugin runs `script`, and answers with $token.
  void ConfigurePlugin(const std::string& script, const std::string& mode = "Never") const {
    dir.WriteScript("plugin",
                    Cat("token=", space.token(), "\n", script, "\n", R"(echo '{"kind":)",
                        R"("ExecCredential","apiVersion":"client.authentication.k8s.io/v1",)",
                        R"("status":{"token":"'$token'"}}')"));
    Configure(trusted,
              "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, "
              "interactiveMode: " +
                  mode + "}");
  }

  Outcome Call(const std::string& program, Argv arguments) const {
    arguments.insert(arguments.begin(), program);
    arguments.insert(arguments.begin(), wrapper.begin(), wrapper.end());
    return Run(arguments);
  }

  // Who lists the pod: "both", "neither", "kubectl" or "podreg".
  std::string Reach(const Argv& flags = {}) const {
    const auto reaches = [&](const std::string& program, Argv arguments) {
      arguments.insert(arguments.end(), flags.begin(), flags.end());
      const Outcome outcome = Call(program, arguments);
      UNSCOPED_INFO(program << ": " << outcome.err);
      return outcome.code == 0 && Contains(outcome.out, "marker");
    };
    const bool kubectl =
        reaches(ControlPlane::Binary("kubectl"), {"get", "pods", "--cache-dir", dir / "cache"});
    if (reaches(BuiltProgram("podreg"), {"list"})) return kubectl ? "both" : "podreg";
    return kubectl ? "kubectl" : "neither";
  }

  // Writes NAME.crt and NAME.key, and returns the certificate.
  std::string SelfSign(const std::string& name, const std::string& subject) const {
    MustRun({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
             "-nodes", "-subj", "/CN=" + name, "-addext", "subjectAltName=" + subject, "-keyout",
             dir / (name + ".key"), "-out", dir / (name + ".crt")});
    return ReadFile(dir / (name + ".crt"));
  }
};

// See forward.py.
struct Forwarder : Process {
  Forwarder(const std::string& address, int port, int target, const Argv& tls_files = {})
      : Process([&] {
          Argv argv{"python3", SourcePath("test/cluster/client/forward.py"), address, Cat(port),
                    Cat(target)};
          argv.insert(argv.end(), tls_files.begin(), tls_files.end());
          return argv;
        }()) {
    AwaitOutput("listening");
  }

  bool listens() const { return !out().empty(); }
};

struct Terminal {
  internal::Descriptor keyboard{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  std::array<char, 64> path{};
  // Keeps what was typed while no program has the terminal open.
  internal::Descriptor held;

  Terminal() {
    REQUIRE(unlockpt(keyboard.get()) == 0);
    REQUIRE(ptsname_r(keyboard.get(), path.data(), path.size()) == 0);
    held.Reset(open(path.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  }

  Argv AsInput() const { return {"sh", "-c", R"(exec "$@" < "$0")", path.data()}; }

  void Type(const std::string& text) const {
    REQUIRE(write(keyboard.get(), text.data(), text.size()) == std::ssize(text));
  }
};

TEST_CASE_METHOD(Comparing, "a view recovers when its authority's file gains a certificate",
                 "[kubectl]") {
  Configure(trusted, token);
  RegistryOptions options = space.Options();
  options.connection.kubeconfig = dir / "config";
  const auto registry = Must(OpenRegistry("kubernetes", options));
  REQUIRE(Resolve(*registry, "marker").size() == 1);
  // Its clock stands still, so only the failure can make it read the file.
  const ScopedEnv host("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  const ScopedEnv port("KUBERNETES_SERVICE_PORT", Cat(cluster.port()));
  dir.Write("token", space.token());
  const auto in_pod = Must(Connect({.kubeconfig = dir.Write("empty", ""),
                                    .service_account_dir = dir.path(),
                                    .clock = std::make_shared<ManualClock>()}));
  const Query pods{.resource = Resource::Pods(), .namespace_name = space.name()};
  REQUIRE(in_pod->List(pods).ok());

  // A server that finds no certificate makes itself a new one, with a new authority.
  cluster.KillApiServer();
  std::filesystem::remove_all(std::filesystem::path(cluster.ca_file()).parent_path());
  cluster.StartApiServer();
  space.AddPod("second", Declaring("marker"));
  CHECK(Eventually([&] { return absl::IsFailedPrecondition(registry->Health().last_error); }));
  CHECK(Reach() == "neither");

  dir.Write("ca.crt", ReadFile(dir / "ca.crt") + ReadFile(cluster.ca_file()));
  CHECK(in_pod->List(pods).status() == absl::OkStatus());
  CHECK(Eventually(
      [&] { return registry->Health().synced() && Resolve(*registry, "marker").size() == 2; }));
  CHECK(Reach() == "both");
}

TEST_CASE_METHOD(Comparing, "in a pod, a kubeconfig with no cluster means the service account",
                 "[kubectl]") {
  const ScopedEnv host("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  const ScopedEnv port("KUBERNETES_SERVICE_PORT", Cat(cluster.port()));
  dir.Write("token", space.token());
  dir.Write("namespace", "elsewhere");
  const std::string contexts =
      Cat("contexts: [{name: c, context: {namespace: ", space.name(), "}}, {name: bare}]\n");
  dir.Write("config", "current-context: c\n" + contexts);
  const auto client = Must(Connect({.service_account_dir = dir.path()}));
  CHECK(Must(client->List({.resource = Resource::Pods()})).objects.size() == 1);

  // Both commands look for the account at one fixed path, so each gets a /var/run of its own.
  wrapper = {"unshare",
             "--map-root-user",
             "--mount",
             "sh",
             "-ec",
             R"(mount -t tmpfs none /var/run; mkdir -p /var/run/secrets/kubernetes.io
                ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount; exec "$@")",
             dir.path()};
  if (Call("true", {}).code != 0) {
    return LacksPrivilege("this user may not make a mount namespace");
  }
  CHECK(Reach() == "both");
  CHECK(Reach({"--kubeconfig", dir / "config"}) == "both");
  CHECK(Reach({"--context", "bare"}) == "neither");
  dir.Write("config", contexts);
  CHECK(Reach({"--context", "c"}) == "both");
  dir.Write("namespace", space.name());
  CHECK(Reach({"--context", "bare"}) == "both");
  CHECK(Reach({"--kubeconfig", dir.Write("empty", "")}) == "both");
}

TEST_CASE_METHOD(Comparing, "a login has a timeout of its own, and is no part of a request's",
                 "[kubectl]") {
  ConfigurePlugin("sleep 3");
  CHECK(Reach() == "both");
  const auto podreg = [&](const Argv& arguments) {
    return Call(BuiltProgram("podreg"), arguments);
  };
  CHECK(Refused(podreg({"list", "--exec-timeout", "100ms"}), 1, "more with --exec-timeout"));
  CHECK(Contains(podreg({"list", "--request-timeout", "2s", "--exec-timeout", "0"}).out, "marker"));

  // Nor is the login that follows a 401.
  ConfigurePlugin(
      Cat("cd ", dir.path(), "; if [ -e ran ]; then sleep 3; else touch ran; token=expired; fi"));
  CHECK(Must(Connect({.request_timeout = 2s}))->List({.resource = Resource::Pods()}).status() ==
        absl::OkStatus());
}

TEST_CASE_METHOD(Comparing, "a plugin may ask at the command's terminal", "[kubectl]") {
  const Terminal terminal;
  const std::string asks =
      R"(case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) read -r token;; *) exit 1;; esac)";
  const std::string must_not_ask =
      R"(case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) exit 1;; esac; [ ! -t 0 ] || exit 1)";
  for (const std::string mode : {"Always", "IfAvailable"}) {
    INFO(mode);
    wrapper = terminal.AsInput();
    ConfigurePlugin(asks, mode);
    terminal.Type(Repeat(space.token() + "\n", 2));
    CHECK(Reach() == "both");
    wrapper.clear();
    ConfigurePlugin(must_not_ask, mode);
    CHECK(Reach() == (mode == "Always" ? "neither" : "both"));
  }
  wrapper = terminal.AsInput();
  ConfigurePlugin(must_not_ask, "Never");
  CHECK(Reach() == "both");

  // The input of "run" is its child's.
  ConfigurePlugin(must_not_ask, "IfAvailable");
  terminal.Type("for the child\n");
  const Outcome run = Call(BuiltProgram("podreg"), {"run", "other", "--address", ":1", "--pod",
                                                    "marker", "--", "head", "-n", "1"});
  CHECK(run.out == "for the child\n");
  CHECK_FALSE(Contains(run.err, "credential plugin"));

  // A plugin that is killed at its password prompt leaves the echo on.
  ConfigurePlugin("stty -echo; echo Password: >&2; read -r token", "Always");
  CHECK(Refused(Call(BuiltProgram("podreg"), {"list", "--exec-timeout", "1s"}), 1, "in time"));
  termios settings{};
  REQUIRE(tcgetattr(terminal.held.get(), &settings) == 0);
  CHECK((settings.c_lflag & ECHO) != 0);

  // The library passes its terminal on only if it is asked to.
  const internal::Descriptor input(dup(STDIN_FILENO));
  dup2(terminal.held.get(), STDIN_FILENO);
  const absl::Status unasked = Connect().status();
  const absl::Status asked = Connect({.interactive = true}).status();
  dup2(input.get(), STDIN_FILENO);
  CHECK(Fails(unasked, Code::kInvalidArgument, "no terminal"));
  CHECK(asked.ok());
}

TEST_CASE_METHOD(Comparing, "every certificate in SSL_CERT_DIR is trusted", "[kubectl]") {
  Configure(server, token);
  const std::string authority = ReadFile(cluster.ca_file());
  dir.Write("one/notes.txt", "no certificate");
  dir.Write("one/cut.pem", authority.substr(0, 28 + 65 * 2) + "-----END CERTIFICATE-----\n");
  dir.Write("one/deeper/ca.crt", authority);
  const ScopedEnv folders("SSL_CERT_DIR", Cat(dir / "absent", ":", dir / "one", ":", dir / "two"));
  CHECK(Reach() == "neither");
  dir.Write("two/any name", SelfSign("other", "DNS:other.invalid") + authority);
  CHECK(Reach() == "both");
  const ScopedEnv file("SSL_CERT_FILE", dir / "absent");
  CHECK(Reach() == "both");
  Configure(server + ", certificate-authority: other.crt", token);
  CHECK(Reach() == "neither");
  dir.Write("ca.crt", ReadFile(dir / "one/cut.pem") + authority);
  Configure(trusted, token);
  CHECK(Reach() == "both");
}

TEST_CASE_METHOD(Comparing, "a proxy with no port is on its scheme's", "[kubectl]") {
  const Relay proxy(cluster.port(), Relay::Kind::kHttpProxy);
  const std::string address = Cat("127.80.", proxy.port() / 256, ".", proxy.port() % 256);
  dir.Write("ca.crt", ReadFile(dir / "ca.crt") + SelfSign("proxy", "IP:" + address));
  const TcpServer closed([](int) {});
  const Forwarder libcurls_default(address, 1080, closed.port());
  const Forwarder plain(address, 80, proxy.port());
  const Forwarder secure(address, 443, proxy.port(), {dir / "proxy.crt", dir / "proxy.key"});
  if (!libcurls_default.listens() || !plain.listens() || !secure.listens()) {
    return LacksPrivilege("this user cannot listen on ports 80, 443 and 1080");
  }
  for (const char* scheme : {"http", "https"}) {
    Configure(Cat(trusted, ", proxy-url: '", scheme, "://", address, "'"), token);
    CHECK(Reach() == "both");
  }
}

TEST_CASE_METHOD(Comparing, "an https:// proxy gets the cluster's TLS settings", "[kubectl]") {
  const Relay proxy(cluster.port(), Relay::Kind::kHttpProxy);
  const std::string authority = ReadFile(cluster.ca_file());
  dir.Write("all/all.crt", authority + SelfSign("proxy", "IP:127.0.0.1") +
                               SelfSign("named", "DNS:kubernetes.default"));
  SelfSign("client", "DNS:client.invalid");
  std::list<Forwarder> fronts;
  const auto start = [&](const Argv& tls_files) {
    const int port = FreePort();
    REQUIRE(fronts.emplace_back("127.0.0.1", port, proxy.port(), tls_files).listens());
    return Cat(server, ", proxy-url: 'https://127.0.0.1:", port, "'");
  };
  const auto reach = [&](const std::string& cluster_fields, const std::string& user_fields = "") {
    Configure(cluster_fields, token + user_fields);
    return Reach();
  };
  const std::string all = ", certificate-authority: all/all.crt";
  const std::string usual = start({dir / "proxy.crt", dir / "proxy.key"});
  CHECK(reach(usual + all) == "both");
  CHECK(reach(usual + ", insecure-skip-tls-verify: true") == "both");
  {
    const ScopedEnv folder("SSL_CERT_DIR", dir / "all");
    CHECK(reach(usual) == "both");
    CHECK(reach(usual + ", certificate-authority: ca.crt") == "neither");
  }
  const std::string name = ", tls-server-name: kubernetes.default";
  const std::string named = start({dir / "named.crt", dir / "named.key"});
  CHECK(reach(named + all + name) == "both");
  CHECK(reach(named + all) == "neither");
  CHECK(reach(usual + all + name) == "neither");
  const std::string strict = start({dir / "proxy.crt", dir / "proxy.key", dir / "client.crt"});
  CHECK(reach(strict + all, ", client-certificate: client.crt, client-key: client.key") == "both");
  CHECK(reach(strict + all) == "neither");
}

}  // namespace
}  // namespace podreg::test
