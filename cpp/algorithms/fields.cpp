// Text is read eight bytes at a time. A short field then takes no loop, whose exit the processor
// could not predict, and its bytes are its own hash key.
#include "algorithms/fields.h"

#include <algorithm>
#include <array>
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

// Numbers fields in the order in which they first come. Each waits in a short queue while its slot
// is fetched, since a table of many ids outgrows the cache.
class Dictionary {
 public:
  explicit Dictionary(std::int32_t* codes) : codes_(codes) {}

  // `word` is the text from the start of the field.
  void add(std::string_view field, Word word) {
    if (added_ - numbered_ == kQueue) number_oldest();
    const Word key = is_short(field) ? word & ((Word{1} << 8 * field.size()) - 1)
                                     : std::hash<std::string_view>()(field) | Word{1} << 63;
    __builtin_prefetch(&slots_[home(key)]);
    queue_[added_++ % kQueue] = {field, key};
  }

  // Writes the last codes, and returns the distinct fields, one to a line.
  std::string finish() {
    while (numbered_ < added_) number_oldest();
    std::string text;
    for (const std::string_view field : fields_) text.append(field).push_back('\n');
    return text;
  }

 private:
  struct Slot {
    Word key;
    std::int32_t code = -1;
  };

  static constexpr std::size_t kQueue = 16;

  static bool is_short(std::string_view field) { return std::ssize(field) < kWordBytes; }

  Word home(Word key) const { return (key ^ key >> 29) * 0x9e3779b97f4a7c15 >> shift_; }

  void number_oldest() {
    const std::string_view field = queue_[numbered_ % kQueue].first;
    const Word key = queue_[numbered_ % kQueue].second;
    Slot& slot = find(key, [&](Index code) { return is_short(field) || fields_[code] == field; });
    if (slot.code < 0) {
      slot = {key, std::int32_t(fields_.size())};
      fields_.push_back(field);
    }
    codes_[numbered_++] = slot.code;
    if (3 * fields_.size() > slots_.size()) grow();
  }

  // The slot that has this key and whose code passes `test`, or else a free one.
  template <class Test>
  Slot& find(Word key, Test test) {
    for (Word at = home(key);; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.code < 0 || (slot.key == key && test(slot.code))) return slot;
    }
  }

  void grow() {
    --shift_;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.code >= 0) find(slot.key, [](Index) { return false; }) = slot;
    }
  }

  std::int32_t* codes_;
  std::array<std::pair<std::string_view, Word>, kQueue> queue_;
  std::size_t added_ = 0, numbered_ = 0;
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
  std::vector<Dictionary> dictionaries;
  for (const FieldColumn& column : columns) dictionaries.emplace_back(column.codes);
  const char *at = text.data(), *end = at + text.size();
  while (at < end) {
    std::size_t next = 0;
    for (Index position = 0; position < width; ++position) {
      const char* stop = field_end(at, end, delimiter);
      if (!stop || (stop == at && delimiter == ' ')) return false;
      if ((stop == end || *stop == '\n') != (position == width - 1)) return false;
      if (next < columns.size() && columns[next].position == position) {
        dictionaries[next++].add({at, stop}, word_at(at, end));
      }
      at = stop + (stop < end);
    }
  }
  for (std::size_t c = 0; c < columns.size(); ++c) columns[c].distinct = dictionaries[c].finish();
  return true;
}

}  // namespace ivmf
