// Aligned text tables.
#pragma once

#include <string>
#include <vector>

namespace podreg::cli {

// Control characters are escaped, and an empty cell shows as "-". It can be rendered in parts, for
// a stream: the header comes once, and columns only grow.
class Table {
 public:
  using Row = std::vector<std::string>;

  // `least_widths` leaves room for the rows that a stream has yet to bring.
  explicit Table(Row header, std::vector<size_t> least_widths = {});

  void Add(Row row);

  // The rows since the last call.
  std::string Render();

 private:
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

}  // namespace podreg::cli
