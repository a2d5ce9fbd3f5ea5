// Text is read eight bytes at a time. A short field then takes no loop, whose exit the processor
// could not predict, and its bytes are its own hash key.
#include "algorithms/fields.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

namespace ivmf {
namespace {

using Word = std::uint64_t;
constexpr Index kWordBytes = sizeof(Word);

constexpr Word repeated(unsigned char byte) { return ~Word{0} / 255 * byte; }

// The bytes from `at`, with the first lowest. Past `end` they are line ends.
Word word_at(const char* at, const char* end) {
  Word word = repeated('\n');
  if (end - at >= kWordBytes) [[likely]] {
    std::memcpy(&word, at, kWordBytes);
  } else {
    std::memcpy(&word, at, end - at);
  }
  return std::endian::native == std::endian::little ? word : __builtin_bswap64(word);
}

// The lowest bit that is set lies in the first byte of `word` that equals `byte`.
Word matches(Word word, char byte) {
  word ^= repeated(byte);
  return (word - repeated(1)) & ~word & repeated(0x80);
}

// The end of the field that starts at `at`, or null if it leaves a quote open.
const char* field_end(const char* at, const char* end, char delimiter) {
  for (bool quoted = false;;) {
    const Word word = word_at(at, end);
    const Word found = matches(word, delimiter) | matches(word, '\n') | matches(word, '"');
    at += std::countr_zero(found) / 8;
    if (!found) continue;
    if (at == end || *at != '"') return quoted ? nullptr : at;
    quoted = !quoted, ++at;
  }
}

class Dictionary {
 public:
  // `word` is the text from the start of the field.
  std::int32_t number(std::string_view field, Word word) {
    const bool is_short = std::ssize(field) < kWordBytes;
    const Word key = is_short ? word & ((Word{1} << 8 * field.size()) - 1)
                              : std::hash<std::string_view>()(field) | Word{1} << 63;
    Slot& slot = find(key, [&](std::int32_t code) { return is_short || fields_[code] == field; });
    if (slot.code >= 0) return slot.code;
    slot = {key, std::int32_t(fields_.size())};
    fields_.push_back(field);
    if (3 * fields_.size() > slots_.size()) grow();
    return fields_.size() - 1;
  }

  std::string lines() const {
    std::string text;
    for (const std::string_view field : fields_) text.append(field).push_back('\n');
    return text;
  }

 private:
  struct Slot {
    Word key;
    std::int32_t code = -1;
  };

  // The slot that has this key and whose code passes `test`, or else a free one.
  template <class Test>
  Slot& find(Word key, Test test) {
    for (Word at = (key ^ key >> 29) * 0x9e3779b97f4a7c15 >> shift_;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.code < 0 || (slot.key == key && test(slot.code))) return slot;
    }
  }

  void grow() {
    --shift_;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.code >= 0) find(slot.key, [](std::int32_t) { return false; }) = slot;
    }
  }

  int shift_ = 64 - 10;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 10);
  std::vector<std::string_view> fields_;
};

}  // namespace

Index count_lines(std::string_view text) {
  return text.empty() ? 0 : 1 + std::count(text.begin(), text.end() - 1, '\n');
}

bool number_fields(std::string_view text, char delimiter, Index width,
                   std::span<FieldColumn> columns) {
  std::vector<Dictionary> dictionaries(columns.size());
  const char *at = text.data(), *end = at + text.size();
  for (Index line = 0; at < end; ++line) {
    std::size_t next = 0;
    for (Index position = 0; position < width; ++position) {
      const char* stop = field_end(at, end, delimiter);
      if (!stop || (stop == at && delimiter == ' ')) return false;
      if ((stop == end || *stop == '\n') != (position == width - 1)) return false;
      if (next < columns.size() && columns[next].position == position) {
        columns[next].codes[line] = dictionaries[next].number({at, stop}, word_at(at, end));
        ++next;
      }
      at = stop + (stop < end);
    }
  }
  for (std::size_t c = 0; c < columns.size(); ++c) columns[c].distinct = dictionaries[c].lines();
  return true;
}

}  // namespace ivmf
