#include "client/config/config.h"

#include <future>

#include "client/config/credentials.h"
#include "client/http/destination.h"
#include "client/http/trust.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using internal::Config;

std::string Kubeconfig(const std::string& user, const std::string& cluster = "") {
  return Cat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n",
             "clusters: [{name: k, cluster: {server: 'https://127.0.0.1:1', ", cluster, "}}]\n",
             "users: [{name: u, user: {", user, "}}]\n");
}

struct Configs {
  TempDir dir;
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();

  absl::StatusOr<Config> Load(const std::string& text) const {
    return internal::LoadConfig({.kubeconfig = dir.Write("config", text)});
  }

  internal::Credentials WithPlugin(const std::string& script, Duration timeout = 60s) const {
    dir.WriteScript("plugin", script);
    return {Must(Load(Kubeconfig("exec: {apiVersion: client.authentication.k8s.io/v1, command: "
                                 "./plugin, args: ['a b'], env: [{name: DIR, value: '" +
                                 dir.path() + "'}], provideClusterInfo: true}"))),
            {.exec_timeout = timeout, .clock = clock}};
  }

  static std::string Answer(const std::string& status) {
    return "cat <<END\n{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"status\":{" + status +
           "}}\nEND";
  }
};

TEST_CASE_METHOD(Configs, "configuration comes from the first source that has any") {
  CHECK(Fails(internal::LoadConfig({}), Code::kInvalidArgument, "no cluster is configured"));
  {
    const ScopedEnv mistyped("KUBECONFIG", dir / "confg");
    CHECK(Fails(internal::LoadConfig({}), Code::kInvalidArgument, dir / "confg"));
  }

  dir.Write("account/token", "secret");
  dir.Write("account/ca.crt", "");
  dir.Write("account/namespace", "shop\n");
  const ScopedEnv host("KUBERNETES_SERVICE_HOST", "::1");
  const ScopedEnv port("KUBERNETES_SERVICE_PORT", "1");
  const ClientOptions options{.service_account_dir = dir / "account"};
  CHECK(Fails(internal::LoadConfig(options), Code::kInvalidArgument, "no PEM certificate"));
  dir.Write("account/ca.crt", "-----BEGIN CERTIFICATE-----");
  const Config in_cluster = Must(internal::LoadConfig(options));
  CHECK(in_cluster.server == "https://[::1]:1");
  CHECK(in_cluster.default_namespace == "shop");
  CHECK(Must(internal::LoadConfig(
                 {.server = "https://127.0.0.2", .service_account_dir = dir / "account"}))
            .user.token.empty());

  const ScopedEnv home("HOME", dir.path());
  dir.Write(".kube/config", Kubeconfig("token: home"));
  CHECK(Must(internal::LoadConfig(options)).user.token.value == "home");
  CHECK(Must(internal::LoadConfig(options)).default_namespace == "shop");
  const ScopedEnv list("KUBECONFIG", dir.Write("listed", Kubeconfig("token: listed")));
  CHECK(Must(internal::LoadConfig(options)).user.token.value == "listed");
  CHECK(Must(Load(Kubeconfig("token: explicit"))).user.token.value == "explicit");
  CHECK(Fails(internal::LoadConfig({.kubeconfig = dir / "absent"}), Code::kInvalidArgument,
              "absent"));
  CHECK(Fails(Load("clusters: [{name: k}]"), Code::kInvalidArgument, "no current-context"));
}

TEST_CASE_METHOD(Configs, "a field that would change who you are is refused by name") {
  for (const std::string field : {"auth-provider: {name: oidc}", "as: root", "as-uid: '0'",
                                  "as-groups: [x]", "as-user-extra: {a: [b]}", "username: me"}) {
    CHECK(Fails(Load(Kubeconfig("token: t, " + field)), Code::kInvalidArgument,
                Cat("line 4: \"", field.substr(0, field.find(':')), "\" is not supported")));
  }
  CHECK(Load(Kubeconfig("token: t, as: '', as-user-extra: {}, auth-provider: null")).ok());
}

TEST_CASE_METHOD(Configs, "a broken kubeconfig is refused with its cause and without its secrets") {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {Kubeconfig("client-key: k, client-key-data: SECRET"), "both set"},
           {Kubeconfig("client-certificate-data: 'SECRET!'"), "not base64"},
           {Kubeconfig("client-certificate-data: SECRET00"), "needs client-key"},
           {Kubeconfig("client-certificate-data: YQ==, client-key: LS0tLS1CRUdJTiSECRET"),
            "cannot read"},
           {Kubeconfig("tokenFile: absent"), "cannot read"},
           {Kubeconfig("token: [SECRET]"), "single value"},
           {Kubeconfig("token: \"\\xSECRET\""), "line 4"},
           {Kubeconfig("token: *SECRET"), "line 4"},
           {Kubeconfig("exec: {command: x, apiVersion: v0}"), "apiVersion"},
           {Kubeconfig("", "insecure-skip-tls-verify: yes, certificate-authority-data: YQ=="),
            "both set"},
           {Kubeconfig("", "certificate-authority: /dev/null"), "no PEM certificate"},
           {Kubeconfig("exec: {command: x, apiVersion: client.authentication.k8s.io/v1, "
                       "interactiveMode: Always}"),
            "no terminal"},
           {"", "no current-context"},
           {"current-context: x\ncontexts: [{name: x, context: {namespace: n}}]", "outside a pod"},
           {"current-context: x\ncontexts: [{name: x, context: {user: u}}]",
            "a user but no cluster"},
           {"current-context: x\ncontexts: [{name: y}]", "no context \"x\"; it has y"},
           {"users: [{name: u}, {name: u}]", "defined twice"}}) {
    const absl::Status status = Load(text).status();
    CHECK(Fails(status, Code::kInvalidArgument, cause));
    CHECK_FALSE(Contains(status.ToString(), "SECRET"));
  }
}

TEST_CASE("a destination follows Go's rules for URLs and proxies") {
  const auto plan = [](const std::string& server) {
    Config config;
    config.server = server;
    return internal::ChooseDestination(config);
  };
  const ScopedEnv proxy("HTTPS_PROXY", "http://proxy.invalid");
  CHECK(Must(plan("https://me:SECRET@k8s.invalid/a/b/")).display == "https://k8s.invalid:443/a/b");
  for (const auto& [given, used] : std::vector<std::pair<std::string, std::string>>{
           {"http://proxy.invalid", "http://proxy.invalid:80/"},
           {"proxy.invalid", "http://proxy.invalid:80/"},
           {"me:p%40ss@[::1]:3128", "http://me:p%40ss@[::1]:3128/"},
           {"HTTPS://proxy.invalid/", "https://proxy.invalid:443/"},
           {"socks5://proxy.invalid", "socks5h://proxy.invalid:1080/"}}) {
    const ScopedEnv other("HTTPS_PROXY", given);
    CHECK(Must(plan("https://k8s.invalid")).proxy.url == used);
  }
  {
    const ScopedEnv broken("HTTPS_PROXY", "http://me:SECRET@proxy.invalid:port");
    const absl::Status status = plan("https://k8s.invalid").status();
    CHECK(Fails(status, Code::kInvalidArgument, "is not a URL"));
    CHECK_FALSE(Contains(status.ToString(), "SECRET"));
  }
  CHECK(Must(plan("https://k8s.invalid")).host_header == "k8s.invalid");
  for (const auto& [list, server, direct] : std::vector<std::tuple<std::string, std::string, bool>>{
           {"x, *", "a.invalid", true},
           {"k8s.invalid", "API.k8s.invalid", true},
           {"8s.invalid", "k8s.invalid", false},
           {"*.k8s.invalid", "a.k8s.invalid", true},
           {".k8s.invalid", "k8s.invalid", false},
           {"k8s.invalid:443", "k8s.invalid", true},
           {"k8s.invalid:80", "k8s.invalid", false},
           {"192.0.2.0/25", "192.0.2.127", true},
           {"192.0.2.0/25", "192.0.2.128", false},
           {"2001:db8::/32", "[2001:db8::1]", true},
           {"[2001:db8::1]:443", "[2001:db8:0::1]", true}}) {
    const ScopedEnv exempt("NO_PROXY", list);
    INFO(list << " " << server);
    CHECK(Must(plan("https://" + server)).proxy.url.empty() == direct);
  }
  CHECK(Must(plan("https://[::1]:6443")).proxy.url.empty());
  CHECK(Must(plan("127.0.0.1:8001")).display == "http://127.0.0.1:8001");
  CHECK(Fails(plan("file:///etc/passwd"), Code::kInvalidArgument, "not an https://"));
  CHECK(Fails(Connect({.server = "127.0.0.1:1", .frozen_server_timeout = 1s}),
              Code::kInvalidArgument, "3 s"));
}

TEST_CASE_METHOD(Configs, "a token file is read again each minute and after a 401") {
  dir.Write("token", "one\n");
  internal::Credentials credentials(Must(Load(Kubeconfig("token: inline, tokenFile: token"))),
                                    {.clock = clock});
  const auto token = [&] { return Must(credentials.Get({})).token; };
  CHECK(token() == "one");
  dir.Write("token", "two");
  CHECK(token() == "one");
  clock->Advance(1min);
  CHECK(token() == "two");
  dir.Write("token", "");
  clock->Advance(1min);
  CHECK(token() == "two");
  dir.Write("token", "three");
  credentials.Refused({.token = "two"});
  CHECK(token() == "three");
  dir.Write("token", "a\r\nX-Injected: b");
  clock->Advance(1min);
  CHECK(Fails(credentials.Get({}), Code::kUnauthenticated, "control character"));
}

TEST_CASE_METHOD(Configs, "an authority's file is read again each minute, and when it fails") {
  // The DER sequences {1}, {2} and {3}.
  const auto pem = [](const std::string& base64) {
    return "-----BEGIN CERTIFICATE-----\n" + base64 + "\n-----END CERTIFICATE-----\n";
  };
  const std::string one = pem("MAMCAQE=");
  const std::string two = pem("MAMCAQI=");
  const std::string three = pem("MAMCAQM=");
  internal::Trust trust({.value = one, .path = dir.Write("ca.crt", one)}, clock);
  CHECK(trust.Get() == one);
  dir.Write("ca.crt", "# a note\n" + pem("MAMC") + two + pem("?") + three.substr(0, 33));
  CHECK(trust.Get() == one);
  clock->Advance(1min);
  CHECK(trust.Get() == two);
  dir.Write("ca.crt", "");
  trust.Expire();
  CHECK(trust.Get() == two);
  dir.Write("ca.crt", three);
  trust.Expire();
  CHECK(trust.Get() == three);
}

TEST_CASE_METHOD(Configs, "a plugin runs once for all callers, and again when its answer ends") {
  const std::string expiry =
      GENERATE("", R"x(,"expirationTimestamp":"$(date -u -d '+1 hour' +%FT%TZ)")x");
  auto credentials = WithPlugin(R"(echo "$1|$KUBERNETES_EXEC_INFO" >> "$DIR/runs")"
                                "\n" +
                                Answer(R"x("token":"t$(wc -l < "$DIR/runs")")x" + expiry));
  auto other = std::async(std::launch::async, [&] { return Must(credentials.Get({})).token; });
  CHECK(Must(credentials.Get({})).token == "t1");
  CHECK(other.get() == "t1");
  CHECK(Contains(ReadFile(dir / "runs"), R"(a b|{"kind":"ExecCredential")"));
  CHECK(Contains(ReadFile(dir / "runs"), R"("cluster":{"server":"https://127.0.0.1:1"})"));
  credentials.Refused({.token = "t1"});
  CHECK(Must(credentials.Get({})).token == "t2");
  clock->Advance(2h);
  CHECK(Must(credentials.Get({})).token == (expiry.empty() ? "t2" : "t3"));
}

TEST_CASE_METHOD(Configs, "a plugin that misbehaves is named, and its output is not") {
  for (const auto& [script, cause] : std::vector<std::pair<std::string, std::string>>{
           {"echo SECRET; exit 7", "exited with code 7"},
           {"echo SECRET", "not valid JSON"},
           {R"(echo '{"apiVersion":"SECRET"}')", "not an ExecCredential"},
           {Answer(R"("clientKeyData":"SECRET")"), "needs a token"},
           {Answer(R"("token":"t","expirationTimestamp":"SECRET")"), "RFC 3339"},
           {"yes SECRET", "limit of 1 MiB"}}) {
    const absl::Status status = WithPlugin(script).Get({}).status();
    CHECK(Fails(status, Code::kUnauthenticated, cause));
    CHECK(Contains(status.ToString(), dir / "plugin"));
    CHECK_FALSE(Contains(status.ToString(), "SECRET"));
  }
  CHECK(Fails(WithPlugin("exec sleep 1000", 50ms).Get({}), Code::kDeadlineExceeded, "in time"));

  auto stuck = WithPlugin(R"(echo started > "$DIR/started"; exec sleep 1000)", 1h);
  std::stop_source stop;
  auto code = std::async(std::launch::async,
                         [&] { return stuck.Get({.stop = stop.get_token()}).status().code(); });
  Await("the plugin", [&] { return !ReadFile(dir / "started").empty(); });
  stop.request_stop();
  CHECK(code.get() == Code::kCancelled);
}

}  // namespace
}  // namespace podreg::test
