// The behaviour that every built-in backend has. A test program includes this once, and defines
// MakeWorld for its backend.
#pragma once

#include <future>

#include "test/support/testing.h"

#ifndef PODREG_CONTRACT_TAG
#define PODREG_CONTRACT_TAG "[contract]"
#endif

namespace podreg::test {

// Pods in one namespace.
class World {
 public:
  virtual ~World() = default;
  virtual std::string space() const = 0;
  // The registry of a process in a new, ready pod.
  virtual std::shared_ptr<Registry> AddPod(const std::string& name, const std::string& ip) = 0;
  virtual void SetReady(const std::string& name, bool ready) = 0;
  virtual void RemovePod(const std::string& name) = 0;
};

std::unique_ptr<World> MakeWorld();

struct Contract {
  std::unique_ptr<World> world = MakeWorld();
  std::shared_ptr<Registry> a = world->AddPod("a", "127.0.0.2");
  std::shared_ptr<Registry> b = world->AddPod("b", "127.0.0.3");
  std::shared_ptr<Registry> reader = world->AddPod("reader", "127.0.0.4");
  Watcher watch = Must(reader->Watch({.service = "orders"}));

  static Service Orders(const Lines& ids, const std::string& version = "1") {
    Service service{.name = "orders", .version = version};
    for (const std::string& id : ids) service.nodes.push_back({.id = id, .address = "h:1"});
    return service;
  }

  // Results come in order, so a marker that comes next proves that nothing else did.
  bool NothingElseCame() const {
    Must(reader->Register(Orders({"marker"}, "marker")));
    const std::string next = NextLine(watch);
    UNSCOPED_INFO(next);
    return next == "create orders@marker marker=h:1";
  }
};

TEST_CASE_METHOD(Contract, "a running pod's first registration is a create", PODREG_CONTRACT_TAG) {
  CHECK(Fails(reader->GetService("orders"), Code::kNotFound, "\"orders\" has no live node"));
  Service service{
      .name = "orders",
      .version = "1",
      .metadata = {{"team", "shop"}},
      .endpoints = {{.name = "Get",
                     .request = Value{.name = "R", .type = "T", .values = {{.name = "id"}}},
                     .metadata = {{"stream", "false"}}}},
      .nodes = {{.id = "n", .address = "h:1", .metadata = {{"zone", "é"}}}}};
  Must(a->Register(service));
  service.nodes[0].pod = "a";
  service.nodes[0].namespace_name = world->space();
  CHECK(Must(watch.Next(Soon())) == Result{Action::kCreate, service});
  CHECK(Must(reader->GetService("orders")).versions() == std::vector{service});
  CHECK(Must(reader->ListServices()) == std::vector{service});
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "a wildcard host takes the pod's IP and a distinct id",
                 PODREG_CONTRACT_TAG) {
  Must(a->Register({.name = "orders",
                    .nodes = {{.address = ":1"},
                              {.id = "x", .address = "0.0.0.0:2"},
                              {.id = "y", .address = "[::]:3"},
                              {.address = "h:4"}}}));
  const std::string pod = "a." + world->space();
  CHECK(NextLine(watch) == Cat("create orders@ ", pod, ":1=127.0.0.2:1 ", pod, ":4=h:4 x-", pod,
                               "=127.0.0.2:2 y-", pod, "=127.0.0.2:3"));
  Must(a->Deregister(
      {.name = "orders", .nodes = {{.id = "x"}, {.id = "y-" + pod}, {.address = ":1"}}}));
  CHECK(NextLine(watch) == Cat("delete orders@ ", pod, ":1=127.0.0.2:1 x-", pod, "=127.0.0.2:2 y-",
                               pod, "=127.0.0.2:3"));
  CHECK(Resolve(*reader, "orders") == Lines{Cat("orders@ ", pod, ":4=h:4")});
}

TEST_CASE_METHOD(Contract, "a node that leaves an entry is deleted explicitly",
                 PODREG_CONTRACT_TAG) {
  Must(a->Register(Orders({"n1", "n2"})));
  CHECK(NextLine(watch) == "create orders@1 n1=h:1 n2=h:1");
  Must(a->Register(Orders({"n1", "n3"})));
  CHECK(NextLine(watch) == "create orders@1 n3=h:1");
  CHECK(NextLine(watch) == "delete orders@1 n2=h:1");
  Must(a->Register(Orders({"n1"})));
  CHECK(NextLine(watch) == "delete orders@1 n3=h:1");
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "a version changed in place is a create, then a delete",
                 PODREG_CONTRACT_TAG) {
  Must(a->Register(Orders({"n"})));
  Must(a->Register(Orders({"n"}, "2")));
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  CHECK(NextLine(watch) == "create orders@2 n=h:1");
  CHECK(NextLine(watch) == "delete orders@1 n=h:1");
  CHECK(Resolve(*reader, "orders") == Lines{"orders@2 n=h:1"});
}

TEST_CASE_METHOD(Contract, "the revision has grown by the time that a result is seen",
                 PODREG_CONTRACT_TAG) {
  // They keep the event going for a while after the first watcher has its result.
  std::vector<Watcher> crowd(2000);
  for (Watcher& other : crowd) other = Must(reader->Watch({.service = "orders"}));
  Service service = Orders({"n"});
  for (int round = 0; round < 30; ++round) {
    service.metadata["round"] = Cat(round);
    const uint64_t before = reader->Stats().revision;
    auto written = std::async(std::launch::async, [&] { return a->Register(service); });
    Must(watch.Next(Soon()));
    REQUIRE(reader->Stats().revision > before);
    Must(written.get());
  }
}

TEST_CASE_METHOD(Contract, "an update lists the nodes whose record or entry changed",
                 PODREG_CONTRACT_TAG) {
  Service service = Orders({"n1", "n2"});
  Must(a->Register(service));
  CHECK(NextLine(watch) == "create orders@1 n1=h:1 n2=h:1");
  Must(a->Register(service));
  service.nodes[1].address = "h:2";
  Must(a->Register(service));
  CHECK(NextLine(watch) == "update orders@1 n2=h:2");
  service.metadata["new"] = "yes";
  Must(a->Register(service));
  CHECK(NextLine(watch) == "update orders@1 n1=h:1 n2=h:2");
}

TEST_CASE_METHOD(Contract, "a rolling update never leaves the service empty", PODREG_CONTRACT_TAG) {
  Must(a->Register(Orders({"old"})));
  Must(b->Register(Orders({"new"}, "2")));
  CHECK(NextLine(watch) == "create orders@1 old=h:1");
  CHECK(NextLine(watch) == "create orders@2 new=h:1");
  const Snapshot both = Must(reader->GetService("orders"));
  CHECK(both.IsCurrent());
  world->RemovePod("a");
  CHECK(NextLine(watch) == "delete orders@1 old=h:1");
  CHECK(Resolve(*reader, "orders") == Lines{"orders@2 new=h:1"});
  CHECK_FALSE(both.IsCurrent());
  REQUIRE(both.size() == 2);
  CHECK(both[0].version == "1");
}

TEST_CASE_METHOD(Contract, "a pod that turns unready is withdrawn until it is ready",
                 PODREG_CONTRACT_TAG) {
  Must(a->Register(Orders({"n"})));
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  world->SetReady("a", false);
  CHECK(NextLine(watch) == "delete orders@1 n=h:1");
  const auto claims = Must(reader->Explain("orders"));
  REQUIRE(claims.size() == 1);
  CHECK(claims[0].pod == "a");
  CHECK(!claims[0].live);
  CHECK(claims[0].reason == "the pod is not Ready");
  world->SetReady("a", true);
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
}

TEST_CASE_METHOD(Contract, "a node on two pods stays until the last withdraws it",
                 PODREG_CONTRACT_TAG) {
  Service other = Orders({"n"});
  other.nodes[0].address = "h:2";
  other.metadata["from"] = "b";
  Must(b->Register(other));
  CHECK(NextLine(watch) == "create orders@1 n=h:2");
  Must(a->Register(Orders({"n"})));
  CHECK(NextLine(watch) == "update orders@1 n=h:1");
  CHECK(Must(reader->GetService("orders"))[0].metadata.empty());
  Must(a->Deregister({.name = "orders"}));
  CHECK(NextLine(watch) == "update orders@1 n=h:2");
  Must(b->Deregister({.name = "orders"}));
  CHECK(NextLine(watch) == "delete orders@1 n=h:2");
}

TEST_CASE_METHOD(Contract, "a named watch on a pod with two services gets one",
                 PODREG_CONTRACT_TAG) {
  const Watcher all = Must(reader->Watch({}));
  Must(a->Register(Orders({"n"})));
  Must(a->Register({.name = "users", .nodes = {{.id = "u", .address = "h:1"}}}));
  world->RemovePod("a");
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  CHECK(NextLine(watch) == "delete orders@1 n=h:1");
  CHECK(Lines{NextLine(all), NextLine(all), NextLine(all), NextLine(all)} ==
        Lines{"create orders@1 n=h:1", "create users@ u=h:1", "delete orders@1 n=h:1",
              "delete users@ u=h:1"});
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "names that share a key stay different services", PODREG_CONTRACT_TAG) {
  Must(a->Register({.name = "x/y", .nodes = {{.id = "slash", .address = "h:1"}}}));
  Must(b->Register({.name = "x:y", .nodes = {{.id = "colon", .address = "h:1"}}}));
  CHECK(Fails(a->Register({.name = "x:y", .nodes = {{.address = "h:1"}}}), Code::kAlreadyExists,
              "\"x/y\" holds the key"));
  Must(a->Deregister({.name = "x:y"}));
  CHECK(Eventually([&] { return Resolve(*reader, "x:y") == Lines{"x:y@ colon=h:1"}; }));
  CHECK(Resolve(*reader, "x/y") == Lines{"x/y@ slash=h:1"});
}

TEST_CASE_METHOD(Contract, "a watch starts from now, or from a replay", PODREG_CONTRACT_TAG) {
  Must(a->Register(Orders({"n"})));
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  const Watcher late = Must(reader->Watch({.service = "orders"}));
  const Watcher replay = Must(reader->Watch({.service = "orders", .replay = true}));
  CHECK(Fails(late.Next(After(1ms)), Code::kDeadlineExceeded));
  CHECK(NextLine(replay) == "create orders@1 n=h:1");
}

TEST_CASE_METHOD(Contract, "deregistering what is absent is no error", PODREG_CONTRACT_TAG) {
  CHECK(a->Deregister({.name = "orders"}).ok());
  Must(a->Register(Orders({"n"})));
  CHECK(a->Deregister(Orders({"other"})).ok());
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "bad input is refused with its cause, and writes nothing",
                 PODREG_CONTRACT_TAG) {
  const auto refused = [&](const Service& service, std::string_view cause) {
    CHECK(Fails(a->Announce(service), Code::kInvalidArgument, cause));
    return Fails(a->RegisterAll({Orders({"good"}), service}), Code::kInvalidArgument, cause);
  };
  const std::vector<Node> node{{.address = ":1"}};
  CHECK(refused({.name = "s"}, "no nodes"));
  CHECK(refused({.name = "s", .nodes = {{.address = ":1"}, {.address = "h:1"}}}, "two nodes have"));
  CHECK(
      refused({.name = "s", .nodes = {{"n", ":1"}, {"n", "h:2"}}}, "two nodes have the id \"n\""));
  for (const char* address :
       {"", "host", "host:", "host:0", "host:65536", "host:http", "::1", "h:-1"}) {
    CHECK(refused({.name = "s", .nodes = {{.address = address}}}, "no port"));
  }
  CHECK(refused({.name = "s", .nodes = {{.address = "http://h:1"}}}, "is a URL"));
  CHECK(refused({.name = "s", .nodes = {{.address = "a b:1"}}}, "no valid host"));
  CHECK(refused({.name = "s.", .nodes = node}, "no valid key"));
  CHECK(refused({.name = std::string(55, 'a'), .nodes = node}, "allows 54"));
  CHECK(refused({.name = "s", .version = "\xff", .nodes = node}, "invalid UTF-8"));
  CHECK(refused({.name = "s", .version = std::string(262144, 'v'), .nodes = node}, "256 KiB"));
  Value deep;
  for (int i = 0; i < 32; ++i) deep = {.values = {deep}};
  CHECK(refused({.name = "s", .endpoints = {{.request = deep}}, .nodes = node}, "nest deeper"));
  CHECK(Must(reader->Explain("orders")).empty());
  CHECK(Must(reader->Explain("s")).empty());
  CHECK(Fails(reader->Watch({.service = "s."}), Code::kInvalidArgument, "no valid key"));
  CHECK(Fails(reader->GetService("s."), Code::kNotFound, "no valid key"));
}

TEST_CASE_METHOD(Contract, "Stop ends a Next that blocks, and is final", PODREG_CONTRACT_TAG) {
  auto blocked = std::async(std::launch::async, [&] { return watch.Next().status().code(); });
  CHECK(blocked.wait_for(20ms) == std::future_status::timeout);
  watch.Stop();
  CHECK(blocked.get() == Code::kCancelled);
  watch.Stop();
  Must(a->Register(Orders({"n"})));
  CHECK(Fails(watch.Next(), Code::kCancelled));
}

TEST_CASE_METHOD(Contract, "handles outlive their registry", PODREG_CONTRACT_TAG) {
  Recorder<std::string> seen;
  const Subscription subscription =
      Must(reader->Subscribe({}, [&](const Result& result) { seen.Add(Describe(result)); }));
  reader.reset();
  std::optional announcement = Must(a->Announce(Orders({"n"})));
  a.reset();
  CHECK(NextLine(watch) == "create orders@1 n=h:1");
  announcement.reset();
  CHECK(NextLine(watch) == "delete orders@1 n=h:1");
  CHECK(seen.Next() == "create orders@1 n=h:1");
  CHECK(seen.Next() == "delete orders@1 n=h:1");
}

TEST_CASE_METHOD(Contract, "a callback sees the view changed, and may stop itself",
                 PODREG_CONTRACT_TAG) {
  Recorder<Lines> views;
  Subscription subscription;
  subscription = Must(reader->Subscribe({.service = "orders"}, [&](const Result&) {
    subscription.Stop();
    views.Add(Resolve(*reader, "orders"));
  }));
  Must(a->Register(Orders({"n"})));
  CHECK(views.Next() == Lines{"orders@1 n=h:1"});
  Must(b->Register(Orders({"m"})));
  CHECK(subscription.Wait(Soon()).ok());
  subscription.Stop();
  CHECK(views.all().size() == 1);
}

TEST_CASE_METHOD(Contract, "a later announcement replaces an earlier one", PODREG_CONTRACT_TAG) {
  using State = AnnouncementReport::State;
  const Announcement first = Must(a->Announce(Orders({"first"})));
  CHECK(first.report().state == State::kRegistered);
  const Announcement second = Must(a->Announce(Orders({"second"})));
  CHECK(Eventually([&] { return first.report().state == State::kReplaced; }));
  CHECK(first.Withdraw().ok());
  CHECK(Lines{NextLine(watch), NextLine(watch), NextLine(watch)} ==
        Lines{"create orders@1 first=h:1", "create orders@1 second=h:1",
              "delete orders@1 first=h:1"});
  CHECK(NothingElseCame());
  CHECK(second.report().state == State::kRegistered);
}

TEST_CASE_METHOD(Contract, "an update changes an announcement in place", PODREG_CONTRACT_TAG) {
  Service service = Orders({"n1", "n2"});
  const Announcement announcement = Must(a->Announce(service));
  CHECK(NextLine(watch) == "create orders@1 n1=h:1 n2=h:1");
  service.nodes[0].metadata["weight"] = "2";
  Must(announcement.Update(service));
  CHECK(NextLine(watch) == "update orders@1 n1=h:1");
  Must(announcement.Update(Orders({"n2", "n3"})));
  CHECK(Lines{NextLine(watch), NextLine(watch)} ==
        Lines{"create orders@1 n3=h:1", "delete orders@1 n1=h:1"});

  CHECK(Fails(announcement.Update(Orders({})), Code::kInvalidArgument, "no nodes"));
  CHECK(Fails(announcement.Update(Orders({"n"}, std::string(262144, 'v'))), Code::kInvalidArgument,
              "256 KiB"));
  CHECK(Fails(announcement.Update({.name = "other", .nodes = service.nodes}),
              Code::kInvalidArgument, "the name"));
  CHECK(announcement.report().state == AnnouncementReport::State::kRegistered);
  CHECK(NothingElseCame());
  Must(announcement.Withdraw());
  CHECK(Fails(announcement.Update(service), Code::kFailedPrecondition, "has ended"));
}

TEST_CASE_METHOD(Contract, "health shows an announcement that has failed, until it is withdrawn",
                 PODREG_CONTRACT_TAG) {
  const Announcement announcement = Must(a->Announce(Orders({"n"})));
  CHECK(a->Health().synced());
  world->RemovePod("a");
  CHECK(Eventually([&] { return a->Health().state == HealthReport::State::kStale; }));
  CHECK(Fails(a->Health().last_error, Code::kNotFound, "cannot announce \"orders\""));
  Must(announcement.Withdraw());
  CHECK(a->Health().synced());
}

TEST_CASE_METHOD(Contract, "Deregister ends the same registry's announcement",
                 PODREG_CONTRACT_TAG) {
  const Announcement announcement = Must(a->Announce(Orders({"n"})));
  Must(a->Deregister({.name = "orders"}));
  CHECK(announcement.report().state == AnnouncementReport::State::kWithdrawn);
  CHECK(Lines{NextLine(watch), NextLine(watch)} ==
        Lines{"create orders@1 n=h:1", "delete orders@1 n=h:1"});
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "a process that outlives its pod leaves the successor",
                 PODREG_CONTRACT_TAG) {
  const Announcement announcement = Must(a->Announce(Orders({"old"})));
  world->RemovePod("a");
  const auto successor = world->AddPod("a", "127.0.0.9");
  Must(successor->Register(Orders({"new"})));
  CHECK(Fails(a->Register(Orders({"ghost"})), Code::kNotFound));
  CHECK(Fails(a->Deregister({.name = "orders"}), Code::kNotFound));
  CHECK(announcement.Withdraw().ok());
  CHECK(Lines{NextLine(watch), NextLine(watch), NextLine(watch)} ==
        Lines{"create orders@1 old=h:1", "delete orders@1 old=h:1", "create orders@1 new=h:1"});
  CHECK(NothingElseCame());
}

TEST_CASE_METHOD(Contract, "concurrent writers on one pod lose nothing", PODREG_CONTRACT_TAG) {
  std::vector<std::future<bool>> writes;
  writes.reserve(8);
  for (int i = 0; i < 8; ++i) {
    writes.push_back(std::async(std::launch::async, [&, i] {
      return a->Register({.name = Cat("s", i), .nodes = {{.address = ":1"}}}).ok();
    }));
  }
  for (auto& write : writes) CHECK(write.get());
  CHECK(Eventually([&] { return Must(reader->ListServices()).size() == 8; }));
  CHECK(reader->Stats().nodes_per_service.size() == 8);
  CHECK(reader->Health().synced());
}

}  // namespace podreg::test
