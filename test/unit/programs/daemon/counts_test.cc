// podregd's counts, and a reader's reports to it, in this process, where the sanitizers see them.
#include "podreg/registry/memory.h"
#include "podreg/registry/selector.h"
#include "test/support/http.h"
#include "test/support/sockets.h"
#include "test/unit/programs/daemon/in_process.h"

namespace podreg::test {
namespace {

using internal::CallCounts;
using internal::Outcomes;

struct Counting {
  Counting() {
    Add("p", "1");
    Must(registry->WaitForSync(""));
    server = Must(
        daemon::HttpServer::Start("127.0.0.1:0", {}, [this](const daemon::HttpRequest& request) {
          if (!request.body) return routes.Handle(request);
          if (refuses) return daemon::JsonError(503, "away");
          daemon::HttpResponse taken = routes.Handle(request);
          if (!loses_answer.exchange(false)) return taken;
          taken.later();
          return daemon::JsonError(502, "a proxy has lost the answer");
        }));
  }

  void Add(const std::string& pod, const std::string& version) {
    Must(Must(pods.AddPod(pod))
             ->Register({.name = "s", .version = version, .nodes = {{.address = ":1"}}}));
  }
  static CallCounts TotalsOf(const daemon::Ledger& ledger) {
    return ledger.Sheet([](const CallSeries&) { return true; }).Totals();
  }
  std::string Url(const std::string& path) const {
    return Cat("http://127.0.0.1:", server->port(), path);
  }
  long Post(const std::string& body, const std::string& path = "/v1/calls",
            const std::string& type = "application/json") const {
    return Fetch({.url = Url(path),
                  .method = "POST",
                  .body = body,
                  .headers = {"Content-Type: " + type}})
        .code;
  }

  MemoryCluster pods;
  std::shared_ptr<Registry> registry = Must(pods.AddPod("local"));
  const daemon::Sources sources = SourcesOf(registry, {"default"});
  daemon::Routes routes{sources};
  std::atomic<bool> refuses = false;
  std::atomic<bool> loses_answer = false;
  std::unique_ptr<daemon::HttpServer> server;
};

TEST_CASE_METHOD(Counting,
                 "a selector's calls are counted once, through an outage and a lost answer",
                 "[http]") {
  const std::string long_version = "2-" + std::string(200, 'x');
  Add("q", long_version);
  auto reader = Must(OpenRegistry("kubernetes", {.daemon = Url("")}));
  std::optional<Selector> selector = Must(Selector::Create(reader, "s"));
  CallCounts made;
  const auto call = [&](auto& picker, bool is_pinned = false) {
    for (int i = 0; i < 100; ++i) {
      const Choice choice = Must(picker.Pick());
      const bool fails = i % 5 == 0;
      if (!fails) choice.ReportSuccess();
      if (fails) i % 2 == 0 ? choice.ReportFailure() : choice.ReportError();
      made[{"default", "s", choice.version(), is_pinned}] +=
          fails ? Outcomes{0, 1} : Outcomes{1, 0};
    }
  };
  const auto agrees = [&] { return TotalsOf(*sources.ledger) == made; };
  refuses = true;
  call(*selector);
  {
    Picker picker = selector->NewPicker();
    call(picker);
    const Selector pinned = Must(Selector::Create(reader, "s@1"));
    call(pinned, true);
  }
  loses_answer = true;
  refuses = false;
  CHECK(Eventually(agrees));
  CHECK(made.size() == 3);

  // The last ones go out as the registry ends.
  call(*selector);
  selector.reset();
  reader.reset();
  CHECK(Eventually(agrees));
  const std::string metrics = Fetch({.url = Url("/metrics")}).body;
  const uint64_t routed = made.at({"default", "s", "1"}).ok;
  const std::string labels = R"({namespace="default",service="s",version="1",outcome="ok"} )";
  CHECK(Contains(metrics, Cat("\npodreg_calls_total", labels, routed + 80, "\n")));
  CHECK(Contains(metrics, Cat("\npodreg_routed_calls_total", labels, routed, "\n")));
}

TEST_CASE_METHOD(Counting,
                 "a report that is malformed, too large or from a web page counts nothing",
                 "[http]") {
  const auto report = [](const std::string& counts) {
    return Cat(R"({"reporter":"r","serial":1,"calls":[{"service":"s","version":"1",)", counts,
               "}]}");
  };
  const std::string good = report(R"("ok":3,"failed":1)");
  for (const std::string& bad :
       {std::string("{"), std::string("{}"), report(R"("ok":-1,"failed":0)"),
        report(R"("ok":1.5,"failed":0)"), report(R"("ok":1000000001,"failed":0)")})
    CHECK(Post(bad) == 400);
  CHECK(Post(good + std::string(internal::kMaxReportBytes, ' ')) == 413);
  CHECK(Post(good, "/v1/calls", "text/plain") == 405);
  CHECK(Post(good, "/v1/services") == 405);
  CHECK(TotalsOf(*sources.ledger).empty());
  CHECK(Contains(Fetch({.url = Url("/metrics")}).body, "\npodreg_refused_reports_total 5\n"));
  CHECK(Post(good + std::string(internal::kMaxReportBytes - good.size(), ' ')) == 200);
  CHECK(TotalsOf(*sources.ledger) == CallCounts{{{"default", "s", "1"}, {3, 1}}});
  routes.TurnUnready();
  CHECK(Post(good) == 503);
}

TEST_CASE("a backlog goes out in reports that are all within the limits", "[http]") {
  CallCounts pending;
  for (int i = 0; i < 2000; ++i)
    pending[{"shop", Cat("service-", i), std::string(80, '"')}] = {1, 2};
  pending.begin()->second.ok = 2'500'000'000;
  const CallCounts all = pending;
  CallCounts sent;
  while (!pending.empty()) {
    const std::string body =
        internal::EncodeReport({internal::RandomId(), 1, internal::TakeForReport(pending)});
    CHECK(body.size() <= internal::kMaxReportBytes);
    for (const auto& [series, outcomes] : Must(internal::DecodeReport(body)).calls)
      sent[series] += outcomes;
  }
  CHECK(sent == all);
}

TEST_CASE("one address may report only so often, and a crowd is asked to slow down", "[http]") {
  const auto clock = std::make_shared<ManualClock>();
  daemon::Reporters reporters(2, clock);
  for (int i = 0; i < 2; ++i) CHECK(Must(reporters.Admit("10.0.0.1")) == 1s);
  CHECK(Fails(reporters.Admit("10.0.0.1"), Code::kResourceExhausted, "2 reports a second"));
  for (int i = 0; i < 500; ++i) Must(reporters.Admit(Cat("10.0.1.", i)));
  clock->Advance(1s);
  CHECK(Must(reporters.Admit("10.0.0.1")) == 3s);
}

TEST_CASE_METHOD(Counting, "invented series are few, crowd out no real one, and end", "[http]") {
  daemon::Ledger ledger(sources.index, "", {.series = 4, .strays_per_service = 2, .idle_slots = 3});
  CHECK_FALSE(ledger.CounterFor({"default", "invented", "1"}));
  CHECK_FALSE(ledger.CounterFor({"elsewhere", "s", "1"}));
  CHECK_FALSE(ledger.CounterFor({"default", "s", "\xff"}));
  CHECK_FALSE(ledger.CounterFor({"default", "s", std::string(500, 'x')}));
  for (int i = 0; i < 100; ++i)
    CHECK((ledger.CounterFor({"default", "s", Cat("v", i)}) != nullptr) == (i < 2));
  for (const char* version : {"2", "3"}) Add(Cat("pod-", version), version);
  ledger.CounterFor({"default", "s", "1"})->Add(5, 1);
  ledger.CounterFor({"default", "s", "2"})->Add(1, 0);
  CHECK_FALSE(ledger.CounterFor({"default", "s", "3"}));
  CHECK(ledger.refusals() == 103);

  Must(pods.RemovePod("pod-2"));
  for (int slot = 0; slot < 3; ++slot) ledger.EndSlot();
  CHECK(TotalsOf(ledger).size() == 4);
  ledger.EndSlot();
  CHECK(TotalsOf(ledger) == CallCounts{{{"default", "s", "1"}, {5, 1}}});
  CHECK(ledger.CounterFor({"default", "s", "3"}));
}

TEST_CASE_METHOD(Counting, "the last minutes are kept in slots, the newest first", "[http]") {
  daemon::Ledger& ledger = *sources.ledger;
  const CallSeries series{"default", "s", "1"};
  for (uint64_t slot = 1; slot <= 40; ++slot) {
    ledger.EndSlot();
    ledger.CounterFor(series)->Add(slot, 1);
  }
  const program::CallSheet sheet =
      Must(program::ParseCallSheet(Fetch({.url = Url("/v1/calls/s")}).body));
  CHECK(sheet.Totals().at(series) == Outcomes{820, 40});
  CHECK(sheet.recent.at(series).size() == program::kRecentSlots);
  CHECK(sheet.recent.at(series).front() == Outcomes{40, 1});
  CHECK(sheet.recent.at(series).back() == Outcomes{11, 1});
  CHECK(Must(program::ParseCallSheet(Fetch({.url = Url("/v1/calls/other")}).body)).recent.empty());
  CHECK(Fetch({.url = Url("/v1/calls/s?version=1")}).code == 400);
}

}  // namespace
}  // namespace podreg::test
