#pragma once

#include <string>

namespace sluice {

/// One cell of a CSV file, which a spreadsheet takes as text and never as a formula. `text` must be UTF-8.
std::string csv_cell(const std::string& text);

}  // namespace sluice
