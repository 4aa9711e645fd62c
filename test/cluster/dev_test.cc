// The scripts behind ./dev and the build. A local file server stands in for the release sites.
#include "test/support/process.h"
#include "test/support/sockets.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

struct Fetching {
  TempDir dir;
  ScriptedServer releases{[this](const Exchange& exchange) {
    const std::string path = exchange.head.substr(0, exchange.head.find(" HTTP/"));
    std::string name = path.substr(path.rfind('/') + 1);
    if (name.starts_with("etcd")) name = "etcd.tar.gz";
    const std::string file = ReadFile(dir / ("site/" + name));
    exchange.Reply(file.empty() ? 404 : 200, file, "application/octet-stream");
  }};

  Fetching() {
    // A PATH with no control plane and no conda on it.
    MustRun({"bash", "-ec", R"sh(
      cd "$0"; mkdir tools site
      for tool in bash cksum chmod curl cut dirname grep gzip ln mkdir mv realpath rm sha256sum tar uname; do
        ln -s "$(type -P $tool)" tools/
      done
      cd site
      for program in kube-apiserver kube-controller-manager kubectl; do
        echo "downloaded $program" >$program; sha256sum <$program | cut -c 1-64 >$program.sha256
      done
      source "$1"; arch=$(dpkg --print-architecture 2>/dev/null || echo amd64)
      name=etcd-v$etcd_version-linux-$arch
      mkdir $name; echo "downloaded etcd" >$name/etcd; tar -czf $name.tar.gz $name
      sha256sum $name.tar.gz >SHA256SUMS; mv $name.tar.gz etcd.tar.gz
      name=helm-v$helm_version-linux-$arch.tar.gz
      mkdir linux-$arch; echo "downloaded helm" >linux-$arch/helm; tar -czf $name linux-$arch
      sha256sum $name >$name.sha256sum)sh",
             dir.path(), SourcePath(".dev/control-plane.sh")});
  }

  Outcome Binaries(const std::string& assets = "") const {
    return Run({SourcePath("dev"), "binaries"},
               {.env = {{"KUBEBUILDER_ASSETS", assets},
                        {"XDG_CACHE_HOME", dir / "cache"},
                        {"PODREG_KUBERNETES_RELEASES", releases.url()},
                        {"PODREG_ETCD_RELEASES", releases.url()},
                        {"PATH", dir / "tools"}}});
  }

  static std::string Content(const Outcome& outcome, const std::string& program) {
    UNSCOPED_INFO(outcome.err);
    return ReadFile(outcome.out.substr(0, outcome.out.find('\n')) + "/" + program);
  }
};

TEST_CASE_METHOD(Fetching, "release downloads are checked and cached", "[manual]") {
  const std::string good = ReadFile(dir / "site/kube-apiserver");
  dir.Write("site/kube-apiserver", "tampered");
  const Outcome refused = Binaries();
  CHECK(refused.code == 1);
  CHECK(Contains(refused.err, "does not match its published checksum"));
  dir.Write("site/kube-apiserver", good);
  const Outcome fetched = Binaries();
  CHECK(Content(fetched, "kube-apiserver") == good);
  CHECK(Content(fetched, "etcd") == "downloaded etcd\n");
  const size_t requests = releases.requests().size();
  CHECK(Binaries().out == fetched.out);
  CHECK(releases.requests().size() == requests);
}

TEST_CASE_METHOD(Fetching, "without conda, helm comes from its release", "[manual]") {
  CHECK(MustRun({"bash", "-ec",
                 R"sh(source "$0"; source "$1"; use_helm; echo "$(<"$PODREG_TEST_HELM")")sh",
                 SourcePath(".dev/packages.sh"), SourcePath(".dev/control-plane.sh")},
                {.env = {{"XDG_CACHE_HOME", dir / "cache"},
                         {"PODREG_HELM_RELEASES", releases.url()},
                         {"PODREG_TEST_HELM", ""},
                         {"PATH", dir / "tools"}}}) == "downloaded helm\n");
}

TEST_CASE_METHOD(Fetching, "assets come before PATH, and PATH before any download", "[manual]") {
  dir.WriteScript("assets/etcd", "assets");
  for (const char* program : {"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"}) {
    dir.WriteScript(Cat("tools/", program), "path");
  }
  const Outcome found = Binaries(dir / "assets");
  CHECK(Contains(Content(found, "etcd"), "assets"));
  CHECK(Contains(Content(found, "kube-apiserver"), "path"));
  CHECK(releases.requests().empty());
}

TEST_CASE("lint refuses an include that points up or sideways, and a lock that it cannot check",
          "[manual]") {
  for (const auto& [file, line, complaint] : std::vector<std::array<std::string, 3>>{
           {"registry/read/a.cc", "#include \"registry/format/b.h\"", ""},
           {"registry/plugins/x/a.cc", "#include \"client/base/b.h\"", ""},
           {"registry/read/a.cc", "#include \"registry/write/b.h\"", "or sideways"},
           {"client/base/a.h", "#include <client/b.h>", "points up"},
           {"watcher/cache/a.cc", "#include \"podreg/registry/b.h\"", "is above"},
           {"watcher/cache/a.cc", "#include \"../delivery/b.h\"", "from the top"},
           {"registry/plugins/x/a.cc", "#include \"registry/api/b.h\"", "only public headers"},
           {"registry/plugins/x/a.cc", "#include \"podreg/y/b.h\"", "only the programs"},
           {"client/include/podreg/client/a.h", "#include \"client/base/b.h\"", "only public ones"},
           {"registry/other/a.cc", "", "no row"},
           {"watcher/13.cc", "", "13 sources"},
           {"client/a.cc", "std::mutex mutex;", "use Mutex"}}) {
    const TempDir tree;
    for (const char* other : {"client/z.cc", "registry/z.cc"}) tree.Write(other, "");
    for (int i = 1; i <= 12; ++i) tree.Write(Cat("watcher/", i, ".cc"), "");
    tree.Write(file, line + "\n");
    const Outcome outcome = Run({"env", "-C", tree.path(), SourcePath(".dev/layout.sh")});
    INFO(file << ": " << line << "\n" << outcome.err);
    CHECK(outcome.code == (complaint.empty() ? 0 : 1));
    CHECK(Contains(outcome.err, complaint));
  }
}

}  // namespace
}  // namespace podreg::test
