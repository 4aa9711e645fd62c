// The options that podreg and podregd share, named as in kubectl.
#pragma once

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/base/strings.h"
#include "podreg/registry/options.h"
#include "registry/dialects/dialect.h"

namespace podreg::program {

// Takes "500ms", "2s" or "1m30s"; a bare number is in seconds.
inline CLI::Option* AddDuration(CLI::App& app, const std::string& name, Duration& target,
                                const std::string& help) {
  const auto parse = [name, &target](const std::string& text) {
    absl::Duration duration;
    const bool parsed =
        absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration);
    if (!parsed || duration < absl::ZeroDuration()) {
      throw CLI::ValidationError(name,
                                 internal::Quote(text) + " is not a time such as 500ms or 2s");
    }
    target = absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("TIME");
}

// Each use takes one value, so that it cannot swallow the arguments after it.
inline CLI::Option* AddRepeatable(CLI::App& app, const std::string& name,
                                  std::vector<std::string>& target, const std::string& type,
                                  const std::string& help) {
  return app.add_option(name, target, help + "; repeatable")
      ->allow_extra_args(false)
      ->type_name(type);
}

// Whether a person at the terminal can answer a login plugin. That takes a command of podreg:
// podregd, which has none, runs unattended, and the input of "run" belongs to its child.
inline bool CanAskAtTerminal(const CLI::App& app) {
  const std::vector<CLI::App*> commands = app.get_subcommands();
  return !commands.empty() && commands.front()->get_name() != "run" && isatty(STDIN_FILENO) != 0;
}

// `options` is complete once `app` has parsed.
inline void AddConnectionFlags(CLI::App& app, std::string& backend, RegistryOptions& options) {
  ClientOptions& connection = options.connection;
  app.add_option("--kubeconfig", connection.kubeconfig,
                 "Else $KUBECONFIG, ~/.kube/config, the pod's service account")
      ->type_name("FILE");
  app.add_option("--context", connection.context, "The kubeconfig context")->type_name("NAME");
  app.add_option("--server", connection.server, "The API server")->type_name("URL");
  CLI::Option* named =
      AddRepeatable(app, "-n,--namespace", options.namespaces, "NAME", "Else the context's");
  app.add_flag_callback(
         "-A,--all-namespaces", [&options] { options.namespaces = {kAllNamespaces}; },
         "Read every namespace")
      ->excludes(named);
  app.add_option("--backend", backend, "kubernetes (default), or services to read Services")
      ->check(CLI::IsMember({"kubernetes", "services"}).description(""))
      ->type_name("NAME");
  const auto set_dialects = [&options](const std::vector<std::string>& names) {
    options.dialects.clear();
    for (const std::string& name : names) {
      const absl::StatusOr<Dialect> dialect = internal::ParseDialect(name);
      if (!dialect.ok()) throw CLI::ValidationError(std::string(dialect.status().message()));
      options.dialects.push_back(*dialect);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--dialect", set_dialects, "micro.mu (default), go.micro or kratos; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME");
  AddDuration(app, "--request-timeout", connection.request_timeout,
              "For each request (default 30s; 0 waits forever)");
  const CLI::Option* exec_timeout =
      AddDuration(app, "--exec-timeout", connection.exec_timeout,
                  "For a login plugin (default 30s, or 5m if it can ask; 0 waits forever)");
  app.parse_complete_callback([&app, &options, &connection, exec_timeout] {
    connection.interactive = CanAskAtTerminal(app);
    if (connection.interactive && exec_timeout->empty()) {
      connection.exec_timeout = std::chrono::minutes(5);
    }
    for (Duration* timeout : {&connection.request_timeout, &connection.exec_timeout}) {
      if (*timeout == Duration::zero()) *timeout = Duration::max();
    }
    // Longer than a login and a request, so that their own errors are the ones reported.
    const Duration longest = std::max(connection.request_timeout, connection.exec_timeout);
    options.timeout =
        std::max(options.timeout, longest > Duration::max() / 4 ? longest : longest * 4);
  });
}

}  // namespace podreg::program
