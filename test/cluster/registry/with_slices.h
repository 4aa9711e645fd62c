// EndpointSlices that a test writes by hand.
#pragma once

#include "absl/strings/str_join.h"
#include "test/cluster/workloads.h"

namespace podreg::test {

inline constexpr const char* kHttp = R"({"name":"http","port":80})";
inline constexpr const char* kHttpAndGrpc =
    R"({"name":"http","port":80},{"name":"grpc","port":90})";
inline constexpr const char* kNotReady = R"(,"conditions":{"ready":false})";
inline constexpr const char* kTerminating = R"(,"conditions":{"ready":false,"terminating":true})";

// An endpoint at 192.0.2.HOST. No such address is dialled here.
inline std::string At(int host, const std::string& more = "") {
  return Cat(R"({"addresses":["192.0.2.)", host, "\"]", more, "}");
}

inline std::string OnPod(const std::string& pod) {
  return Cat(R"(,"targetRef":{"kind":"Pod","name":")", pod, "\"}");
}

// The result for one node of "web".
inline std::string Line(const std::string& action, int host, const std::string& port = "http") {
  const std::string address = Cat("192.0.2.", host, port == "http" ? ":80" : ":90");
  return Cat(action, " web@ ", address, "/", port, "=", address);
}

struct Slice {
  Lines endpoints{};
  std::string ports = kHttp;
  std::string service = "web";
  std::string type = "IPv4";
};

struct WithSlices : Workloads {
  WithSlices() { space.Grant("discovery.k8s.io", "endpointslices", R"(["list","watch"])"); }

  static std::string SlicesIn(const Space& in) {
    return Cat("/apis/discovery.k8s.io/v1/namespaces/", in.name(), "/endpointslices");
  }

  void Put(const std::string& name, const Slice& slice) const { Put(space, name, slice); }
  void Put(const Space& in, const std::string& name, const Slice& slice) const {
    const std::string body =
        Cat(R"({"metadata":{"name":")", name, R"(","labels":{"kubernetes.io/service-name":")",
            slice.service, R"("}},"addressType":")", slice.type, R"(","ports":[)", slice.ports,
            R"(],"endpoints":[)", absl::StrJoin(slice.endpoints, ","), "]}");
    const std::string path = Cat(SlicesIn(in), "/", name);
    cluster.Try("GET", path).code == 404 ? cluster.Call("POST", SlicesIn(in), body)
                                         : cluster.Call("PATCH", path, body);
  }
  void Delete(const std::string& name) const {
    cluster.Call("DELETE", Cat(SlicesIn(space), "/", name));
  }

  std::shared_ptr<Registry> Open() const { return Must(OpenRegistry("services", space.Options())); }

  // Every result up to now: those before that of a slice which this adds.
  Lines Results(const Watcher& watcher) {
    const std::string marker = Cat("marker-", ++markers);
    Put(marker, {.endpoints = {At(1)}, .service = marker});
    Lines lines;
    while (true) {
      const Result result = Must(watcher.Next(Soon()));
      if (result.service.name == marker) return lines;
      fold.Apply(result);
      lines.push_back(Describe(result));
    }
  }

  static Lines Reasons(Registry& registry, const std::string& name) {
    Lines lines;
    for (const Explanation& one : Must(registry.Explain(name)))
      lines.push_back(Cat(one.service, " ", one.pod, one.live ? " + " : " - ", one.reason));
    return lines;
  }

  int markers = 0;
  Fold fold;
};

}  // namespace podreg::test
