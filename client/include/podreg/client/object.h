// What podreg keeps of a Kubernetes object.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace podreg {

using KeyValue = std::pair<std::string_view, std::string_view>;

// The parts of an Object, borrowed from elsewhere while it is built.
struct ObjectFields {
  std::string_view namespace_name{};
  std::string_view name{};
  std::string_view uid{};
  std::string_view resource_version{};
  bool deleting = false;
  std::vector<KeyValue> labels{};
  std::vector<KeyValue> annotations{};
  std::string_view pod_phase{};
  std::string_view pod_ip{};
  bool pod_ready = false;
  int64_t pod_restarts = 0;
  int32_t replicas = 0;
  int32_t ready_replicas = 0;
  std::string_view json{};
  std::string_view pod_second_ip{};
  uint64_t pod_containers = 0;
  uint32_t pod_last_start = 0;
  std::string_view pod_ports{};
  uint32_t created = 0;
  uint16_t pod_stopped_containers = 0;
  bool pod_silent = false;
  uint32_t pod_ready_since = 0;
  std::string_view pod_node{};
  bool pod_host_network = false;
};

// Immutable, so any thread may read it; share it through ObjectPtr. It owns its text in one block;
// the views that it returns last as long as it does.
class Object {
 public:
  // Labels or annotations, as a range of KeyValue in no particular order.
  class Pairs {
   public:
    class Iterator {
     public:
      using value_type = KeyValue;
      using difference_type = std::ptrdiff_t;

      Iterator() = default;
      KeyValue operator*() const { return {object_->Piece(key_), object_->Piece(key_ + 1)}; }
      Iterator& operator++() { return *this = {object_, key_ + 2}; }
      Iterator operator++(int) { return std::exchange(*this, {object_, key_ + 2}); }
      bool operator==(const Iterator&) const = default;

     private:
      friend class Pairs;
      Iterator(const Object* object, size_t key) : object_(object), key_(key) {}

      const Object* object_ = nullptr;
      size_t key_ = 0;
    };

    Iterator begin() const { return At(0); }
    Iterator end() const { return At(size_); }
    size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    KeyValue operator[](size_t index) const { return *At(index); }
    std::optional<std::string_view> Find(std::string_view key) const;
    std::map<std::string, std::string> ToMap() const;

   private:
    friend class Object;
    Pairs(const Object* object, size_t first, size_t size)
        : object_(object), first_(first), size_(size) {}
    Iterator At(size_t index) const { return {object_, first_ + (2 * index)}; }

    const Object* object_;
    size_t first_;
    size_t size_;
  };

  explicit Object(const ObjectFields& fields);

  // Empty for a kind that has no namespaces.
  std::string_view namespace_name() const { return Piece(kNamespace); }
  std::string_view name() const { return Piece(kName); }
  std::string_view uid() const { return Piece(kUid); }
  std::string_view resource_version() const { return Piece(kVersion); }
  // Whether it has a deletionTimestamp.
  bool deleting() const { return deleting_; }
  // Its creationTimestamp, in Unix seconds.
  uint32_t created() const { return created_; }
  Pairs labels() const { return {this, kFixedPieces, label_count_}; }
  Pairs annotations() const {
    return {this, kFixedPieces + (size_t{2} * label_count_), annotation_count_};
  }

  std::string_view pod_phase() const { return Piece(kPhase); }
  std::string_view pod_ip() const { return Piece(kIp); }
  // That of the other family, in a dual-stack pod.
  std::string_view pod_second_ip() const { return Piece(kSecondIp); }
  bool pod_ready() const { return pod_ready_; }
  // When it last turned Ready, in Unix seconds. 0 if it is not, or its status does not say.
  uint32_t pod_ready_since() const { return pod_ready_since_; }
  // Whether it is not Ready though its containers and its readiness gates last were. That is how
  // Kubernetes marks the pods of a kubelet that has stopped reporting.
  bool pod_silent() const { return pod_silent_; }
  // The sum over the pod's containers and init containers.
  int64_t pod_restarts() const { return pod_restarts_; }
  // A digest of the ids of its containers and its running init containers, which changes with
  // every restart. 0 while the status shows no id.
  uint64_t pod_containers() const { return pod_containers_; }
  // How many of its containers have run, and have ended or wait for a restart. No init container
  // counts.
  int pod_stopped_containers() const { return pod_stopped_containers_; }
  // When the youngest of its running containers started, in Unix seconds. 0 if none is running.
  uint32_t pod_last_start() const { return pod_last_start_; }
  // The ports that its containers declare, as "9000/TCP/grpc,53/UDP/": number, protocol and name.
  // Empty unless the query asked for them.
  std::string_view pod_ports() const { return Piece(kPorts); }
  // Its spec.nodeName and spec.hostNetwork, if the query asked for its placement.
  std::string_view pod_node() const { return Piece(kNode); }
  bool pod_host_network() const { return pod_host_network_; }

  // spec.replicas and status.readyReplicas, for kinds that have them.
  int32_t replicas() const { return replicas_; }
  int32_t ready_replicas() const { return ready_replicas_; }

  // The whole object. Empty unless the query asked for Representation::kWhole.
  std::string_view json() const { return Piece(kJson); }

  // Compares everything but json(), whose spelling differs between a list and a watch.
  bool SameState(const Object& other) const;

 private:
  enum : uint8_t {
    kNamespace,
    kName,
    kUid,
    kVersion,
    kPhase,
    kIp,
    kSecondIp,
    kPorts,
    kNode,
    kJson,
    kFixedPieces
  };

  std::string_view Piece(size_t index) const;

  // A table of offsets, and then the pieces that it points to.
  std::unique_ptr<char[]> block_;
  int64_t pod_restarts_;
  uint64_t pod_containers_;
  uint32_t pod_last_start_;
  uint32_t pod_ready_since_;
  uint32_t label_count_;
  uint32_t annotation_count_;
  int32_t replicas_;
  int32_t ready_replicas_;
  uint32_t created_;
  uint16_t pod_stopped_containers_;
  bool deleting_;
  bool pod_ready_;
  bool pod_silent_;
  bool pod_host_network_;
};

using ObjectPtr = std::shared_ptr<const Object>;

}  // namespace podreg
