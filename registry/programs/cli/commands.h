// The commands, and the parsed command line that they work from.
#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"
#include "registry/programs/rollout/rollout.h"
#include "registry/programs/rollout/top.h"

namespace podreg::cli {

struct Arguments {
  std::string backend = "kubernetes";
  RegistryOptions registry;
  std::string output = "table";

  std::string name;
  std::string file;
  std::string version;
  std::vector<std::string> addresses;
  std::vector<std::string> ids;
  std::vector<std::string> metadata;
  std::vector<std::string> service_metadata;
  std::string reason;

  // Each is KEY=VALUE.
  std::vector<std::string> filters;
  std::string zone;

  bool replay = false;
  // Negative unless it is given.
  Duration coalesce{-1};
  std::string exec;

  // What follows "--".
  std::vector<std::string> command;
  Duration drain = std::chrono::seconds(15);
  std::vector<int> stop_signals{SIGTERM, SIGINT};

  std::vector<std::string> resources;
  bool watch = false;
  int ready = 1;
  Duration timeout = std::chrono::seconds(30);
  std::string port;

  // What follows NAME in split and policy.
  std::vector<std::string> pairs;
  bool clear = false;
  bool dry_run = false;
  bool force = false;

  rollout::TopOptions top;
  rollout::RolloutOptions rollout;
  std::string steps = "5,25,50,100";

  bool json() const { return output == "json" || !exec.empty(); }
};

absl::Status Register(const Arguments& arguments);
absl::Status Deregister(const Arguments& arguments);
// Gives the exit code of the command that it ran.
absl::StatusOr<int> Run(const Arguments& arguments);
absl::Status Cordon(const Arguments& arguments);
absl::Status Uncordon(const Arguments& arguments);

absl::Status Get(const Arguments& arguments);
absl::Status List(const Arguments& arguments);
absl::Status Explain(const Arguments& arguments);
absl::Status Watch(const Arguments& arguments);
absl::Status ShowRoute(const Arguments& arguments);

absl::Status Split(const Arguments& arguments);
absl::Status Abort(const Arguments& arguments);
absl::Status Promote(const Arguments& arguments);
absl::Status ShowOrSetPolicy(const Arguments& arguments);
absl::Status Top(const Arguments& arguments);
absl::Status RollOut(const Arguments& arguments);

absl::Status Deployments(const Arguments& arguments);
absl::Status Wait(const Arguments& arguments);
absl::Status Endpoints(const Arguments& arguments);
absl::Status Events(const Arguments& arguments);

// Those that -f or the flags describe. It warns of traffic keys that will be ignored.
absl::StatusOr<std::vector<Service>> ServicesToRegister(const Arguments& arguments);
// For the commands that write, where -n is the pod's namespace.
absl::StatusOr<RegistryOptions> OptionsForWriting(const Arguments& arguments);
absl::StatusOr<std::shared_ptr<Registry>> OpenForWriting(const Arguments& arguments);

}  // namespace podreg::cli
