// Numbering the distinct fields in columns of delimited text. Ids and ratings repeat so often that
// only the distinct ones need to become strings, and be interpreted.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/view.h"

namespace ivmf {

struct FieldColumn {
  Index position;
  std::int32_t* codes;     // for each line: its field's number, in order of first appearance
  std::string distinct{};  // the fields as they are written, one on each line
};

// A last line needs no line end.
Index count_lines(std::string_view text);

// Fills in `columns`, whose positions ascend. Returns false, and leaves them unfinished, unless
// every line plainly has `width` fields: none has an odd number of quotes or, between spaces, is
// empty. The text holds no NUL.
bool number_fields(std::string_view text, char delimiter, Index width,
                   std::span<FieldColumn> columns);

}  // namespace ivmf
