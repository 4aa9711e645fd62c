// Services as people write them in YAML or JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/service.h"

namespace podreg::cli {

// One service, a list of them, or several documents. Numbers are kept as they are written. An
// unknown key or a syntax error is InvalidArgument, with the number and the text of its line.
absl::StatusOr<std::vector<Service>> ParseServiceFile(std::string_view bytes);

// "-" is standard input.
absl::StatusOr<std::vector<Service>> ReadServiceFile(const std::string& path);

}  // namespace podreg::cli
