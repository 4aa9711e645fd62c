#include "test/support/space.h"

#include <atomic>

#include "client/base/json.h"
#include "client/base/strings.h"
#include "rapidjson/pointer.h"

namespace podreg::test {
namespace {

using internal::Cat;
using internal::JsonWriter;

std::string ToJson(const Strings& map) {
  JsonWriter out;
  out.BeginObject();
  for (const auto& [key, value] : map) out.Field(key, value);
  return out.EndObject().str();
}

std::string Named(const std::string& name) { return Cat(R"({"metadata":{"name":")", name, "\"}}"); }

std::string ContainerStatus(const char* name, int restarts) {
  return Cat(R"({"name":")", name, R"(","image":"none","imageID":"","ready":true,"restartCount":)",
             restarts, "}");
}

int NextNumber() {
  static std::atomic<int> count = 0;
  return ++count;
}

}  // namespace

std::string JsonAt(std::string_view json, const std::string& path) {
  internal::JsonParser parser;
  const internal::Json* found =
      internal::rapidjson::Pointer((path.empty() ? "" : "/" + path).c_str())
          .Get(*parser.Parse(json).value());
  if (found == nullptr) return "";
  if (found->IsString()) return std::string(internal::Text(*found));
  internal::rapidjson::StringBuffer buffer;
  internal::rapidjson::Writer<internal::rapidjson::StringBuffer> writer(buffer);
  found->Accept(writer);
  return buffer.GetString();
}

PodSpec Declaring(const std::string& name, const std::string& ip, const std::string& annotation) {
  const std::string standard =
      Cat(R"({"name":")", name, R"(","version":"1","nodes":[{"address":":8080"}]})");
  return {
      .ip = ip,
      .labels = {{"micro.mu/type", "service"}, {"micro.mu/selector-" + name, "service"}},
      .annotations = {{"micro.mu/service-" + name, annotation.empty() ? standard : annotation}}};
}

Space::Space(ControlPlane& cluster, std::string name)
    : cluster_(cluster), name_(name.empty() ? Cat("test-", NextNumber()) : std::move(name)) {
  if (name_ != "default") cluster_.Call("POST", "/api/v1/namespaces", Named(name_));
  AddAccount("app");
  token_ = IssueToken("app");
  kubeconfig_ = cluster_.Kubeconfig(token_, name_);
  Grant("", "pods", R"(["list","watch","patch"])");
  Grant("", "services", R"(["list","watch"])");
}

RegistryOptions Space::Options(const std::string& pod) const {
  return {.connection = {.kubeconfig = kubeconfig_,
                         .min_retry_delay = Duration(20),
                         .max_retry_delay = Duration(200)},
          .pod = pod};
}

std::shared_ptr<Registry> Space::Open(const std::string& pod) const {
  return OpenRegistry("kubernetes", Options(pod)).value();
}

void Space::AddAccount(const std::string& account) const {
  cluster_.Call("POST", Path("serviceaccounts"), Named(account));
}

std::string Space::IssueToken(const std::string& account, const std::string& pod) const {
  const std::string binding =
      pod.empty()
          ? ""
          : Cat(R"(,"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":")", pod, "\"}");
  return JsonAt(cluster_.Call("POST", Path("serviceaccounts/" + account + "/token"),
                              Cat(R"({"spec":{"expirationSeconds":86400)", binding, "}}")),
                "status/token");
}

void Space::Grant(const std::string& group, const std::string& plural, const std::string& verbs,
                  std::string user, bool everywhere) const {
  if (user.empty()) user = Cat("system:serviceaccount:", name_, ":app");
  const std::string role = Cat("grant-", NextNumber());
  const std::string rbac = "/apis/rbac.authorization.k8s.io/v1/";
  const std::string head = Cat(R"({"metadata":{"name":")", role, "\"},");
  cluster_.Call("POST", rbac + "clusterroles",
                Cat(head, R"("rules":[{"apiGroups":[")", group, R"("],"resources":[")", plural,
                    R"("],"verbs":)", verbs, "}]}"));
  cluster_.Call(
      "POST",
      everywhere ? rbac + "clusterrolebindings" : Cat(rbac, "namespaces/", name_, "/rolebindings"),
      Cat(head, R"("roleRef":{"kind":"ClusterRole","name":")", role,
          R"("},"subjects":[{"kind":"User","name":")", user, "\"}]}"));
  const std::string review =
      Cat(R"({"spec":{"user":")", user, R"(","resourceAttributes":{"namespace":")",
          everywhere ? "" : name_, R"(","group":")", group, R"(","resource":")", plural,
          R"(","verb":")", JsonAt(verbs, "0"), "\"}}}");
  Await("the grant", [&] {
    return JsonAt(
               cluster_.Call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review),
               "status/allowed") == "true";
  });
}

void Space::AddPod(const std::string& pod, const PodSpec& spec) const {
  cluster_.Call(
      "POST", Path("pods"),
      Cat(R"({"metadata":{"name":")", pod, R"(","labels":)", ToJson(spec.labels),
          R"(,"annotations":)", ToJson(spec.annotations), R"(},"spec":{)", R"("nodeName":")",
          spec.node, R"(","hostNetwork":)", spec.host_network ? "true" : "false",
          R"(,"serviceAccountName":")", spec.account, "\",",
          R"("initContainers":[{"name":"init","image":"none"}],)",
          R"("containers":[{"name":"app","image":"none"},{"name":"sidecar","image":"none"}]}})"));
  if (spec.running) StartPod(pod, spec.ip);
}

void Space::StartPod(const std::string& pod, const std::string& ip,
                     const std::string& second_ip) const {
  cluster_.Call("PATCH", Path("pods/" + pod + "/status"),
                Cat(R"({"status":{"phase":"Running","podIP":")", ip, R"(","podIPs":[{"ip":")", ip,
                    second_ip.empty() ? "" : R"("},{"ip":")", second_ip,
                    R"("}],"conditions":[{"type":"Ready","status":"True"}]}})"));
}

void Space::SetReady(const std::string& pod, bool ready) const {
  cluster_.Call("PATCH", Path("pods/" + pod + "/status"),
                Cat(R"({"status":{"conditions":[{"type":"Ready","status":")",
                    ready ? "True" : "False", "\"}]}}"));
}

void Space::SetRestarts(const std::string& pod, int app, int sidecar, int init) const {
  cluster_.Call("PATCH", Path("pods/" + pod + "/status"),
                Cat(R"({"status":{"containerStatuses":[)", ContainerStatus("app", app), ",",
                    ContainerStatus("sidecar", sidecar), R"(],"initContainerStatuses":[)",
                    ContainerStatus("init", init), "]}}"));
}

void Space::SetContainer(const std::string& pod, const std::string& id, int restarts) const {
  cluster_.Call("PATCH", Path("pods/" + pod + "/status"),
                Cat(R"({"status":{"containerStatuses":[{"name":"app","image":"none","imageID":"",)",
                    R"("ready":true,"containerID":"containerd://)", id, R"(","restartCount":)",
                    restarts, R"(,"state":{"running":{"startedAt":"2100-01-01T00:00:00Z"}}}]}})"));
}

void Space::Annotate(const std::string& pod, const std::string& key,
                     const std::string& value) const {
  cluster_.Call("PATCH", Path("pods/" + pod),
                Cat(R"({"metadata":{"annotations":)", ToJson({{key, value}}), "}}"));
}

void Space::DeletePod(const std::string& pod, bool gracefully) const {
  cluster_.Call("DELETE", Path("pods/" + pod + (gracefully ? "" : "?gracePeriodSeconds=0")));
}

std::string Space::MetadataField(const std::string& pod, const std::string& field) const {
  return JsonAt(cluster_.Call("GET", Path("pods/" + pod)), "metadata/" + field);
}

Strings Space::MetadataMap(const std::string& pod, const std::string& field) const {
  const std::string json = MetadataField(pod, field);
  Strings map;
  internal::JsonParser parser;
  for (const auto& member : internal::Members(*parser.Parse(json.empty() ? "{}" : json).value())) {
    map.emplace(internal::Text(member.name), internal::Text(member.value));
  }
  return map;
}

}  // namespace podreg::test
