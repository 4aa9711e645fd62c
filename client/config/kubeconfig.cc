#include "client/config/kubeconfig.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/base/file.h"
#include "client/base/json.h"

namespace podreg::internal {
namespace {

using Kind = Document::Kind;

absl::Status ExpectWords(const Document& map, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) PODREG_RETURN_IF_ERROR(map[key].ExpectWord());
  return absl::OkStatus();
}

// kubectl reads YAML 1.1, where yes, no, on and off are booleans too.
absl::StatusOr<bool> Boolean(const Document& node) {
  if (node.kind == Kind::kNull || absl::EqualsIgnoreCase(node.text, "off")) return false;
  bool value = true;
  if (absl::EqualsIgnoreCase(node.text, "on") || absl::SimpleAtob(node.text, &value)) return value;
  return node.Error(node.key, " must be true or false");
}

// Absolute, so that a rotated file is still found after the process changes directory.
std::string Beside(const std::string& kubeconfig, const std::string& path) {
  if (path.empty()) return "";
  std::error_code ignored;
  return (std::filesystem::absolute(kubeconfig, ignored).parent_path() / path).lexically_normal();
}

// The field `name`, which is a path, or its twin `name`-data, which is base64.
absl::StatusOr<SecretSource> FileOrData(const std::string& path, const Document& map,
                                        const std::string& name) {
  const Document& data = map[name + "-data"];
  PODREG_RETURN_IF_ERROR(ExpectWords(map, {name, name + "-data"}));
  SecretSource source{.value = "", .path = Beside(path, map[name].text)};
  if (data.text.empty()) return source;
  if (!source.path.empty()) return data.Error(name, " and ", data.key, " are both set; keep one");
  if (!absl::Base64Unescape(data.text, &source.value))
    return data.Error(data.key, " is not base64");
  return source;
}

absl::Status ReadCluster(const std::string& path, const Document& cluster, Config& config) {
  PODREG_RETURN_IF_ERROR(ExpectWords(cluster, {"server", "tls-server-name", "proxy-url"}));
  config.server = cluster["server"].text;
  config.tls_server_name = cluster["tls-server-name"].text;
  config.proxy_url = cluster["proxy-url"].text;
  PODREG_ASSIGN_OR_RETURN(config.skip_tls_verify, Boolean(cluster["insecure-skip-tls-verify"]));
  PODREG_ASSIGN_OR_RETURN(const SecretSource authority,
                          FileOrData(path, cluster, "certificate-authority"));
  if (authority.empty()) return absl::OkStatus();
  if (config.skip_tls_verify) {
    return cluster["insecure-skip-tls-verify"].Error(
        "insecure-skip-tls-verify and a certificate authority are both set; keep one");
  }
  config.certificate_authority = authority.value;
  config.certificate_authority_file = authority.path;
  if (!authority.path.empty()) {
    PODREG_ASSIGN_OR_RETURN(config.certificate_authority, ReadFile(authority.path));
  }
  return CheckAuthority(config);
}

// `cluster` is null unless the plugin asks to be told of it.
std::string ExecInfo(const ExecConfig& plugin, const Document* cluster, const Config& config) {
  JsonWriter out;
  out.BeginObject().Field("kind", "ExecCredential").Field("apiVersion", plugin.api_version);
  out.Key("spec").BeginObject().Key("interactive").Bool(plugin.interactive);
  if (cluster != nullptr) {
    out.Key("cluster").BeginObject();
    for (const auto& [key, value] :
         {std::pair{"server", config.server},
          {"tls-server-name", config.tls_server_name},
          {"proxy-url", config.proxy_url},
          {"certificate-authority-data", absl::Base64Escape(config.certificate_authority)}}) {
      if (!value.empty()) out.Field(key, value);
    }
    if (config.skip_tls_verify) out.Key("insecure-skip-tls-verify").Bool(true);
    for (const Document& extension : (*cluster)["extensions"].children) {
      if (extension["name"].text != "client.authentication.k8s.io/exec") continue;
      out.Key("config").Raw(ToJson(extension["extension"]));
    }
    out.EndObject();
  }
  return out.EndObject().EndObject().str();
}

absl::StatusOr<ExecConfig> ReadExec(const std::string& path, const Document& exec,
                                    const Document& cluster, const Config& config, bool may_ask) {
  PODREG_RETURN_IF_ERROR(exec.Expect(Kind::kMap));
  PODREG_RETURN_IF_ERROR(exec["args"].Expect(Kind::kList));
  PODREG_RETURN_IF_ERROR(exec["env"].Expect(Kind::kList));
  ExecConfig plugin;
  plugin.api_version = exec["apiVersion"].text;
  plugin.command = exec["command"].text;
  plugin.install_hint = exec["installHint"].text;
  if (plugin.command.empty()) return exec.Error("exec needs a command");
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    return exec.Error("exec needs apiVersion client.authentication.k8s.io/v1 or /v1beta1, not ",
                      Quote(plugin.api_version));
  }
  const Document& mode = exec["interactiveMode"];
  plugin.interactive = may_ask && mode.text != "Never" && isatty(STDIN_FILENO) != 0;
  if (mode.text == "Always" && !plugin.interactive) {
    return mode.Error("interactiveMode is Always, but ",
                      may_ask ? "standard input is not a terminal"
                              : "this program has no terminal to pass on to the plugin",
                      "; log in beforehand, and set IfAvailable");
  }
  // A bare name is looked up in PATH.
  if (absl::StrContains(plugin.command, '/')) plugin.command = Beside(path, plugin.command);
  for (const Document& arg : exec["args"].children) plugin.args.push_back(arg.text);
  for (const Document& variable : exec["env"].children) {
    if (variable["name"].text.empty()) return variable.Error("an exec variable needs a name");
    plugin.env.emplace_back(variable["name"].text, variable["value"].text);
  }
  PODREG_ASSIGN_OR_RETURN(const bool wants_cluster, Boolean(exec["provideClusterInfo"]));
  plugin.info = ExecInfo(plugin, wants_cluster ? &cluster : nullptr, config);
  return plugin;
}

absl::Status ReadUser(const std::string& path, const Document& user, const Document& cluster,
                      bool may_ask, Config& config) {
  for (const char* name :
       {"auth-provider", "as", "as-uid", "as-groups", "as-user-extra", "username", "password"}) {
    const Document& field = user[name];
    if (field.text.empty() && field.children.empty()) continue;
    return field.Error(Quote(name), " is not supported, and ignoring it would change who you are; ",
                       "use a token, a client certificate or an exec plugin");
  }
  PODREG_RETURN_IF_ERROR(ExpectWords(user, {"token", "tokenFile"}));
  UserConfig& out = config.user;
  out.token = {.value = user["token"].text, .path = Beside(path, user["tokenFile"].text)};
  PODREG_ASSIGN_OR_RETURN(out.certificate, FileOrData(path, user, "client-certificate"));
  PODREG_ASSIGN_OR_RETURN(out.key, FileOrData(path, user, "client-key"));
  if (!out.certificate.empty() && out.key.empty()) {
    return user.Error("a client certificate needs client-key or client-key-data");
  }
  if (out.certificate.empty()) out.key = {};
  for (const SecretSource* source : {&out.token, &out.certificate, &out.key}) {
    if (source->value.empty() && !source->path.empty()) {
      PODREG_RETURN_IF_ERROR(ReadFile(source->path).status());
    }
  }
  // As in kubectl, a plugin is not run when credentials are given beside it.
  if (user["exec"].kind != Kind::kNull && out.token.empty() && out.certificate.empty()) {
    PODREG_ASSIGN_OR_RETURN(out.exec, ReadExec(path, user["exec"], cluster, config, may_ask));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Kubeconfig::MergeSection(const std::string& path, const Document& list,
                                      std::string_view body_key, Section& section) {
  PODREG_RETURN_IF_ERROR(list.Expect(Kind::kList));
  std::set<std::string> names;
  for (const Document& item : list.children) {
    PODREG_RETURN_IF_ERROR(item.Expect(Kind::kMap));
    PODREG_RETURN_IF_ERROR(item[body_key].Expect(Kind::kMap));
    const std::string& name = item["name"].text;
    if (!names.insert(name).second) {
      return item.Error("the ", body_key, " ", Quote(name), " is defined twice");
    }
    section.try_emplace(name, Definition{.path = path, .body = item[body_key]});
  }
  return absl::OkStatus();
}

absl::Status Kubeconfig::Merge(const std::string& path, std::string_view bytes) {
  const auto merge = [&]() -> absl::Status {
    PODREG_ASSIGN_OR_RETURN(const std::vector<Document> documents,
                            ParseDocuments(bytes, Syntax::kLenient));
    if (documents.empty()) return absl::OkStatus();
    const Document& root = documents.front();
    PODREG_RETURN_IF_ERROR(root.Expect(Kind::kMap));
    PODREG_RETURN_IF_ERROR(MergeSection(path, root["clusters"], "cluster", clusters_));
    PODREG_RETURN_IF_ERROR(MergeSection(path, root["users"], "user", users_));
    PODREG_RETURN_IF_ERROR(MergeSection(path, root["contexts"], "context", contexts_));
    if (current_context_.empty()) current_context_ = root["current-context"].text;
    return root["current-context"].Expect(Kind::kScalar);
  };
  return Annotate(merge(), Printable(path));
}

absl::StatusOr<const Kubeconfig::Definition*> Kubeconfig::Find(const Section& section,
                                                               std::string_view what,
                                                               const std::string& name) {
  if (const auto found = section.find(name); found != section.end()) return &found->second;
  std::string known;
  for (const auto& [other, entry] : section) known += Cat(known.empty() ? "" : ", ", other);
  return Invalid("the kubeconfig has no ", what, " ", Quote(name), "; it has ",
                 known.empty() ? "none" : Printable(known, 300));
}

absl::StatusOr<Config> Kubeconfig::Resolve(const ClientOptions& options) const {
  const std::string& context = options.context;
  const std::string& server = options.server;
  PODREG_ASSIGN_OR_RETURN(const Definition* chosen,
                          Find(contexts_, "context", context.empty() ? current_context_ : context));
  const Document& names = chosen->body;
  PODREG_RETURN_IF_ERROR(
      Annotate(ExpectWords(names, {"cluster", "user", "namespace"}), Printable(chosen->path)));
  Config config;
  config.default_namespace = names["namespace"].text;

  const Definition no_cluster;
  const Definition* cluster = &no_cluster;
  if (names["cluster"].text.empty() && server.empty()) {
    if (names["user"].text.empty()) return config;
    return Invalid(Printable(chosen->path), ": the context names a user but no cluster; name one, ",
                   "or in a pod leave out the user to use the service account");
  }
  if (!names["cluster"].text.empty()) {
    PODREG_ASSIGN_OR_RETURN(cluster, Find(clusters_, "cluster", names["cluster"].text));
  }
  PODREG_RETURN_IF_ERROR(
      Annotate(ReadCluster(cluster->path, cluster->body, config), Printable(cluster->path)));
  if (!server.empty()) {
    config.server = server;
    config.tls_server_name.clear();
  }
  if (config.server.empty()) {
    return Invalid(Printable(cluster->path), ": the cluster ", Quote(names["cluster"].text),
                   " has no server");
  }
  if (!names["user"].text.empty()) {
    PODREG_ASSIGN_OR_RETURN(const Definition* user, Find(users_, "user", names["user"].text));
    PODREG_RETURN_IF_ERROR(
        Annotate(ReadUser(user->path, user->body, cluster->body, options.interactive, config),
                 Printable(user->path)));
  }
  return config;
}

}  // namespace podreg::internal
