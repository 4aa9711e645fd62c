// The soak's readers. Each compares what it has seen with the sorted live nodes.
#pragma once

#include <fstream>

#include "test/tools/soak/pods.h"

namespace podreg::test {

inline Lines NodesOf(const std::string& service, Lines nodes) {
  std::erase_if(nodes, [&](const std::string& node) { return !node.starts_with(service + "@"); });
  return nodes;
}

// A registry in this process, with lookups, a fast consumer and a slow one.
class Reader {
 public:
  // It looks up `names`. With one name it watches that, and otherwise every service.
  Reader(std::string label, const RegistryOptions& options, Lines names)
      : label_(std::move(label)),
        names_(std::move(names)),
        registry_(OpenRegistry("kubernetes", options).value()) {
    const WatchOptions watch{.service = names_.size() == 1 ? names_[0] : "", .replay = true};
    slow_ = registry_->Watch(watch).value();
    fast_ = registry_
                ->Subscribe(watch,
                            [this](const Result& result) {
                              const std::lock_guard lock(mutex_);
                              Checked([&] { fast_fold_.Apply(result); });
                              ++results_;
                            })
                .value();
  }

  // What differs from `live`; empty if nothing does. The slow consumer reads only when it is asked.
  std::string Difference(Lines live, bool with_slow_consumer) {
    if (names_.size() == 1) live = NodesOf(names_[0], std::move(live));
    if (!synced()) return Cat(label_, " is stale: ", registry_->Health().last_error.ToString());
    for (const std::string& name : names_) {
      if (Resolve(*registry_, name) != NodesOf(name, live))
        return Cat(label_, " has a wrong lookup of ", name);
    }
    const std::lock_guard lock(mutex_);
    if (fast_fold_.lines() != live) return label_ + " has wrong results";
    if (!with_slow_consumer) return "";
    Checked([&] { slow_fold_.Drain(slow_); });
    return slow_fold_.lines() == live ? "" : label_ + " has wrong results for its slow consumer";
  }

  bool synced() const { return registry_->Health().synced(); }
  // Results that broke the rules of a fold, whatever came after them.
  int bad_results() const { return bad_results_; }

  std::string Summary() const {
    const RegistryStats stats = registry_->Stats();
    return Cat(label_, ": ", results_.load(), " results, ", stats.relists, " relists, ",
               stats.errors, " errors");
  }

 private:
  void Checked(const std::function<void()>& fold) {
    try {
      fold();
    } catch (const std::runtime_error& error) {
      std::printf("%s: %s\n", label_.c_str(), error.what());
      ++bad_results_;
    }
  }

  const std::string label_;
  const Lines names_;
  const std::shared_ptr<Registry> registry_;
  std::atomic<long> results_ = 0;
  std::atomic<int> bad_results_ = 0;
  std::mutex mutex_;
  Fold fast_fold_;
  Fold slow_fold_;
  Watcher slow_{nullptr};
  Subscription fast_;
};

// "podreg watch" through podregd, with default settings and no credentials.
class ReaderProcess {
 public:
  ReaderProcess(const std::string& daemon, const std::string& service)
      : service_(service),
        process_({BuiltProgram("podreg"), "--daemon", daemon, "watch", service, "--replay", "-o",
                  "json"}) {
    process_.AwaitOutput("watching");
    // Reading all of its output each time would show as growth of this process.
    output_.open(Cat("/proc/", process_.pid(), "/fd/1"));
  }

  // As Reader's, but it throws on a result that breaks the rules of a fold.
  std::string Difference(const Lines& live) {
    for (std::string part; std::getline(output_, part);) {
      line_ += part;
      if (!output_.eof()) fold_.Apply(Parse(std::exchange(line_, "")));
    }
    output_.clear();
    return fold_.lines() == NodesOf(service_, live) ? "" : "podreg watch has wrong results";
  }

  pid_t pid() const { return process_.pid(); }

 private:
  // Each of the soak's entries has one node.
  static Result Parse(const std::string& line) {
    const std::map<std::string, Action> actions{
        {"create", Action::kCreate}, {"update", Action::kUpdate}, {"delete", Action::kDelete}};
    return {.action = actions.at(JsonAt(line, "action")),
            .service = {.name = JsonAt(line, "service/name"),
                        .version = JsonAt(line, "service/version"),
                        .nodes = {{.id = JsonAt(line, "service/nodes/0/id"),
                                   .address = JsonAt(line, "service/nodes/0/address")}}}};
  }

  const std::string service_;
  Process process_;
  std::ifstream output_;
  std::string line_;
  Fold fold_;
};

}  // namespace podreg::test
