// SPDX-License-Identifier: MIT
// What the traced program did is unpredictable by nature, so the encoder never branches on it.
#include "file/id_codec.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace bts::file {
namespace {

// The low three bits of a token. Values 0 to 3 pick from the previous edge's surprises.
enum token_kind : unsigned { spelled_out = 4, first_appearance = 5, run_only = 6 };
constexpr unsigned kind_bits = 3;
constexpr std::size_t max_run = 31;
constexpr unsigned id_bits = 16;

// The last four ids.
class context {
 public:
  explicit context(unsigned bits) : shift_(64 - bits) {}
  [[nodiscard]] std::size_t slot() const { return (recent_ * 0x9e3779b97f4a7c15) >> shift_; }
  void push(edge_id id) { recent_ = recent_ << id_bits | id; }

 private:
  std::uint64_t recent_ = 0;
  unsigned shift_;
};

// The first of the four places in `list` that holds `id`, or spelled_out.
unsigned rank_in(std::uint64_t list, edge_id id) {
  constexpr std::uint64_t ones = 0x0001'0001'0001'0001;
  const std::uint64_t differences = list ^ (ones * id);
  const std::uint64_t zero_marks = (differences - ones) & ~differences & (ones << (id_bits - 1));
  return static_cast<unsigned>(std::countr_zero(zero_marks >> 1 | 1ULL << 63) + 1) / id_bits;
}

// Moves `id` from place `rank` to the front; the last place stands in for an id that is not there.
std::uint64_t promote(std::uint64_t list, unsigned rank, edge_id id) {
  static constexpr std::array<std::uint64_t, 8> kept{~0ULL << 16, ~0ULL << 32, ~0ULL << 48};
  return (list & kept[rank]) | (list << id_bits & ~kept[rank]) | id;
}

// Writes the positions in [begin, end) at which the guess is wrong, and returns their end.
std::uint32_t* find_misses(const edge_id* ids, std::uint32_t begin, std::uint32_t end,
                           context& state, edge_id* guesses, std::uint32_t* misses) {
  context recent = state;
#pragma GCC unroll 4
  for (std::size_t position = begin; position != end; ++position) {
    const edge_id id = ids[position];
    edge_id& guess = guesses[recent.slot()];
    *misses = position;
    misses += guess != id;
    guess = id;
    recent.push(id);
  }
  state = recent;
  return misses;
}

struct token_writer {
  // Leaves at most max_run right guesses before `position` for the next token to count.
  void skip_long_run(std::size_t position) {
    for (; position - covered > max_run; covered += max_run)
      *tokens++ = max_run << kind_bits | run_only;
  }

  void add_miss(std::size_t position, edge_id id, std::uint64_t& surprises) {
    skip_long_run(position);
    const unsigned rank = rank_in(surprises, id);
    const bool is_new = id == unseen;
    const unsigned kind = rank + is_new;  // A new id is in no list.
    surprises = promote(surprises, rank, id);
    unseen += is_new;
    *tokens++ = static_cast<std::uint8_t>((position - covered) << kind_bits | kind);
    covered = position + 1;
    low_bytes[spelled] = static_cast<std::uint8_t>(id);
    high_bytes[spelled] = static_cast<std::uint8_t>(id >> 8);
    spelled += kind == spelled_out;
  }

  void finish(std::size_t count) {
    skip_long_run(count);
    *tokens++ = static_cast<std::uint8_t>((count - covered) << kind_bits | run_only);
  }

  std::uint8_t* tokens;
  std::uint8_t* low_bytes;
  std::uint8_t* high_bytes;
  std::size_t spelled = 0;
  std::size_t covered = 0;
  std::size_t unseen = 1;
};

}  // namespace

void id_codec::reset(std::size_t id_count, std::size_t edge_count) {
  guess_bits_ = std::clamp<unsigned>(std::bit_width(id_count), 8, 16);
  guesses_.assign(std::size_t{1} << guess_bits_, 0);
  surprises_.assign(edge_count, 0);
}

coded_ids id_codec::encode(std::span<const edge_id> ids, std::size_t edge_count) {
  reset(ids.size(), edge_count);
  for (auto* buffer : {&tokens_, &low_bytes_, &high_bytes_}) buffer->resize(ids.size() + 1);
  token_writer out{tokens_.data(), low_bytes_.data(), high_bytes_.data()};
  std::uint64_t* const surprises = surprises_.data();
  context recent(guess_bits_);
  std::array<std::uint32_t, 2048> misses;
  for (std::uint32_t begin = 0; begin < ids.size(); begin += misses.size()) {
    const auto end = static_cast<std::uint32_t>(std::min(begin + misses.size(), ids.size()));
    auto* last = find_misses(ids.data(), begin, end, recent, guesses_.data(), misses.data());
    for (const std::uint32_t position : std::span(misses.data(), last))
      out.add_miss(position, ids[position], surprises[position == 0 ? 0 : ids[position - 1]]);
  }
  out.finish(ids.size());
  return {
      {tokens_.data(), out.tokens}, {out.low_bytes, out.spelled}, {out.high_bytes, out.spelled}};
}

bool id_codec::decode(const coded_ids& coded, std::size_t edge_count, std::span<edge_id> ids) {
  reset(ids.size(), edge_count);
  edge_id* const guesses = guesses_.data();
  context recent(guess_bits_);
  std::size_t position = 0;
  std::size_t spelled = 0;
  std::size_t unseen = 1;
  std::size_t id = 0;
  for (const unsigned token : coded.tokens) {
    const unsigned kind = token & ((1 << kind_bits) - 1);
    const std::size_t run_end = position + (token >> kind_bits);
    if (run_end + (kind != run_only) > ids.size()) return false;
    for (; position != run_end; recent.push(id)) id = ids[position++] = guesses[recent.slot()];
    if (kind == run_only) continue;

    std::uint64_t& surprises = surprises_[id];
    if (kind < spelled_out) {
      id = static_cast<edge_id>(surprises >> (kind * id_bits));
    } else if (kind == first_appearance) {
      id = unseen++;
    } else {
      if (kind != spelled_out || spelled == coded.low_bytes.size()) return false;
      id = coded.low_bytes[spelled] | coded.high_bytes[spelled] << 8;
      ++spelled;
    }
    if (id >= edge_count) return false;
    surprises = promote(surprises, kind, id);
    ids[position++] = guesses[recent.slot()] = id;
    recent.push(id);
  }
  return position == ids.size() && spelled == coded.low_bytes.size();
}

}  // namespace bts::file
