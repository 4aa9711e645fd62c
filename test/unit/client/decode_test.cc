#include "client/decode/decoder.h"
#include "client/decode/limits.h"
#include "protozero/pbf_writer.hpp"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using internal::BodyShape;

// The objects, and then how the body ended.
Lines Decode(std::string_view type, BodyShape shape, std::string_view body, size_t step) {
  Lines lines;
  const auto on_object = [&](WatchEventType event, const ObjectPtr& pod) {
    lines.push_back(Cat(static_cast<int>(event), " ", pod->name(), " ", pod->pod_ip(), " ",
                        pod->pod_restarts(), " ", pod->annotations().Find("k").value_or("-")));
  };
  const auto decoder = Must(internal::MakeDecoder(
      type, {.shape = shape, .resource = Resource::Pods(), .on_object = on_object}));
  absl::Status status;
  for (size_t at = 0; at < body.size() && status.ok(); at += step) {
    status = decoder->Feed(body.substr(at, step));
  }
  const auto end = status.ok() ? decoder->Finish() : status;
  lines.push_back(end.ok() ? Cat("end ", end->resource_version, " ", end->continue_token)
                           : end.status().ToString());
  return lines;
}

std::string Message(const std::vector<std::pair<uint32_t, std::string>>& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [number, value] : fields) writer.add_bytes(number, value);
  return bytes;
}

std::string Body(const std::string& raw) {
  return std::string(internal::kProtobufMagic) + Message({{1, "type"}, {2, raw}, {3, ""}, {4, ""}});
}

std::string Frame(const std::string& type, const std::string& raw) {
  const std::string event = Message({{1, type}, {2, Message({{1, Body(raw)}})}});
  return std::string{0, 0, static_cast<char>(event.size() >> 8U), static_cast<char>(event.size())} +
         event;
}

const std::string kTricky = "é}\"]\\";

std::string ProtobufPod() {
  const std::string restarts_2 = "\x28\x02";
  return Message({{1, Message({{1, "p"}, {6, "7"}, {12, Message({{1, "k"}, {2, kTricky}})}})},
                  {2, std::string(300, 's')},
                  {3, Message({{6, "ip"}, {8, restarts_2}, {10, restarts_2}})}});
}

const std::string kJsonPod =
    R"({"metadata":{"name":"p","resourceVersion":"7","annotations":{"k":"é}\"]\\"}},"items":[{}],)"
    R"("status":{"podIP":"ip","containerStatuses":[{"restartCount":2}],)"
    R"("initContainerStatuses":[{"restartCount":2}]}})";

TEST_CASE("a body gives the same objects wherever it is split, and no prefix passes for it") {
  const std::string pod = "p ip 4 " + kTricky;
  const auto [type, shape, body, expected] = GENERATE_COPY(
      std::tuple(internal::kJsonType, BodyShape::kList,
                 Cat(R"({"kind":"items","items":[)", kJsonPod, ",", kJsonPod,
                     R"(],"metadata":{"resourceVersion":"9","continue":"c"}})"),
                 Lines{"0 " + pod, "0 " + pod, "end 9 c"}),
      std::tuple(internal::kJsonType, BodyShape::kWatch,
                 Cat(R"({"type":"MODIFIED","object":)", kJsonPod, "}\n{\n \"object\": ", kJsonPod,
                     R"(, "type":"DELETED"})"),
                 Lines{"1 " + pod, "2 " + pod, "end  "}),
      std::tuple(internal::kProtobufType, BodyShape::kList,
                 Body(Message(
                     {{1, Message({{2, "9"}, {3, "c"}})}, {2, ProtobufPod()}, {2, ProtobufPod()}})),
                 Lines{"0 " + pod, "0 " + pod, "end 9 c"}),
      std::tuple(internal::kProtobufType, BodyShape::kObject, Body(ProtobufPod()),
                 Lines{"0 " + pod, "end  "}),
      std::tuple(internal::kProtobufType, BodyShape::kWatch,
                 Frame("MODIFIED", ProtobufPod()) + Frame("DELETED", ProtobufPod()),
                 Lines{"1 " + pod, "2 " + pod, "end  "}));
  for (size_t step = 1; step <= body.size(); ++step)
    REQUIRE(Decode(type, shape, body, step) == expected);
  // A protobuf body ends in two empty fields, and a watch may end after any event.
  for (size_t size = shape == BodyShape::kWatch ? body.size() - 30 : 0; size < body.size() - 4;
       ++size) {
    REQUIRE(Contains(Decode(type, shape, body.substr(0, size), 7).back(), "cut short"));
  }
}

TEST_CASE("a pod's declared ports are decoded only when they are asked for") {
  const auto port = [](const std::string& name, const std::string& number, const char* protocol) {
    return Message({{1, name}, {4, protocol}}) + "\x10\x07\x18" + number;
  };
  const std::string spec =
      Message({{20, Message({{6, port("init", "\x01", "TCP")}})},
               {2, Message({{1, "app"}, {6, port("grpc", "\xa8\x46", "TCP")}})},
               {2, Message({{1, "bare"}})},
               {2, Message({{6, port("", "5", "UDP")}})}});
  const std::string metadata = Message({{1, Message({{1, "p"}})}});
  const std::map<std::string_view, std::string> lists{
      {internal::kProtobufType,
       Body(Message({{2, metadata + Message({{2, spec}})}, {2, metadata}}))},
      {internal::kJsonType, R"({"items":[{"metadata":{"name":"p"},"spec":{
          "initContainers":[{"ports":[{"name":"init","containerPort":1,"protocol":"TCP"}]}],
          "containers":[{"ports":[{"name":"grpc","hostPort":7,"containerPort":9000,"protocol":"TCP"}]},
                        {}, {"ports":[{"containerPort":53,"protocol":"UDP"}]}]}},
          {"metadata":{"name":"p"}}]})"}};
  const bool asked = GENERATE(false, true);
  for (const auto& [type, body] : lists) {
    Lines ports;
    const auto note = [&](WatchEventType, const ObjectPtr& pod) {
      ports.emplace_back(pod->pod_ports());
    };
    const auto decoder = Must(internal::MakeDecoder(type, {.shape = BodyShape::kList,
                                                           .resource = Resource::Pods(),
                                                           .on_object = note,
                                                           .pod_ports = asked}));
    Must(decoder->Feed(body));
    CHECK(ports == Lines{asked ? "9000/TCP/grpc,53/UDP/" : "", ""});
  }
}

TEST_CASE("an object reads back whole on both sides of 64 KiB") {
  for (size_t size = 65480; size < 65560; ++size) {
    const std::string big(size, 'x');
    const Object object({.name = "n", .labels = {{"a", big}}, .annotations = {{"b", "last"}}});
    REQUIRE(object.labels().Find("a") == big);
    REQUIRE(object.annotations().Find("b") == "last");
  }
}

TEST_CASE("an ERROR event is the server's error") {
  const Lines expired{"OUT_OF_RANGE: too old (HTTP 410)"};
  CHECK(Decode(internal::kJsonType, BodyShape::kWatch,
               R"({"type":"ERROR","object":{"message":"too old","code":410}})", 5) == expired);
  CHECK(Decode(internal::kProtobufType, BodyShape::kWatch,
               Frame("ERROR", Message({{3, "too old"}}) + "\x30\x9a\x03"), 5) == expired);
}

TEST_CASE("a malformed body, or one past a limit, is refused") {
  const auto end = [](std::string_view type, const std::string& body,
                      BodyShape shape = BodyShape::kWatch) {
    return Decode(type, shape, body, 65536).back();
  };
  using internal::kJsonType;
  using internal::kProtobufType;
  CHECK(Contains(end(kJsonType, "<html>"), "not a JSON object"));
  CHECK(Contains(end(kJsonType, R"({"type":"ADDED","object":{"metadata":{}}})"), "no name"));
  CHECK(Contains(end(kJsonType, R"({"type":"ADDED"})"), "DATA_LOSS"));
  CHECK(Contains(end(kJsonType, R"({"type":"ODD","object":{}})"), "unknown type"));
  CHECK(
      Contains(end(kJsonType, R"({"object":{"a":")" + std::string(internal::kMaxObjectBytes, 'x')),
               "16 MiB"));
  CHECK(Contains(end(kJsonType, R"({"a":)" + std::string(20000, '[')), "nested deeper"));
  CHECK(Contains(end(kProtobufType, "\xff\xff\xff\xff"), "16 MiB"));
  CHECK(Contains(end(kProtobufType, Frame("ADDED", "\x0a\x7f")), "not valid protobuf"));
  CHECK(Contains(end(kProtobufType, "<html>", BodyShape::kList), "not valid protobuf"));
  CHECK(Contains(
      end(kProtobufType,
          std::string(internal::kProtobufMagic) + "\x12\xff\xff\xff\x7f\x12\xff\xff\xff\x3f",
          BodyShape::kList),
      "16 MiB"));
}

}  // namespace
}  // namespace podreg::test
