#include "registry/programs/text/table.h"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <utility>

#include "client/base/strings.h"

namespace podreg::cli {
namespace {

// In terminal columns, where a CJK character takes two.
size_t Width(const std::string& text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::wstring wide(text.size(), L'\0');
  const size_t length =
      std::min(std::mbstowcs(wide.data(), text.c_str(), wide.size()), wide.size());
  const int width = wcswidth(wide.c_str(), length);
  uselocale(before);
  return width < 0 ? length : static_cast<size_t>(width);
}

}  // namespace

Table::Table(Row header, std::vector<size_t> least_widths) : widths_(std::move(least_widths)) {
  widths_.resize(header.size());
  Add(std::move(header));
}

void Table::Add(Row row) {
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = row[i].empty() ? "-" : internal::Printable(row[i]);
    widths_[i] = std::max(widths_[i], Width(row[i]));
  }
  rows_.push_back(std::move(row));
}

std::string Table::Render() {
  constexpr size_t kGap = 3;
  std::string text;
  for (const Row& row : std::exchange(rows_, {})) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += row[i];
      if (i + 1 < row.size()) text.append(widths_[i] - Width(row[i]) + kGap, ' ');
    }
    text += '\n';
  }
  return text;
}

}  // namespace podreg::cli
