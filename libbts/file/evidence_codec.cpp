// SPDX-License-Identifier: MIT
#include "file/evidence_codec.hpp"

#include <algorithm>

#include "file/block_codec.hpp"
#include "file/format.hpp"

namespace bts::file {
namespace {

// Records as they were decoded: two bytes each.
class decoded_records final : public record_store {
 public:
  explicit decoded_records(sequence_number first) : range_{first, first} {}

  void add(record_block block) {
    const sequence_number first = range_.total;
    range_.total += block.ids.size();
    blocks_.push_back({first, std::move(block)});
  }

  sequence_range held() override { return range_; }
  void read(sequence_number first, std::span<record> out) override {
    for (record& each : out) {
      const auto& [start, block] =
          std::ranges::upper_bound(blocks_, first, {}, &placed_block::first)[-1];
      each = block.edges[block.ids[first++ - start]];
    }
  }

 private:
  struct placed_block {
    sequence_number first;
    record_block block;
  };

  sequence_range range_;
  std::vector<placed_block> blocks_;
};

}  // namespace

// A pointer into the stack is stored relative to its own address, and any other value relative to
// the last such. The frames of a recursion are then all alike, and compress to nothing.
bytes pack_items(const std::vector<stack_word>& words) {
  constexpr std::uint64_t near = 1 << 24;
  bytes packed;
  wire_writer out(packed);
  std::uint64_t address = 0;
  std::uint64_t far_value = 0;
  for (const stack_word& word : words) {
    const bool is_near = fold_sign(word.value - word.address) < near;
    out(word.address - address, is_near,
        fold_sign(word.value - (is_near ? word.address : far_value)));
    address = word.address;
    if (!is_near) far_value = word.value;
  }
  return packed;
}

bool unpack_items(byte_view packed, std::vector<stack_word>& words, const memory_grant& may_use) {
  wire_reader in(packed);
  std::uint64_t address = 0;
  std::uint64_t far_value = 0;
  while (!in.rest().empty()) {
    std::uint64_t step = 0;
    bool is_near = false;
    std::uint64_t difference = 0;
    in(step, is_near, difference);
    in.require(address + step > address && may_use(2 * sizeof(stack_word)));
    address += step;
    words.push_back({address, (is_near ? address : far_value) + unfold_sign(difference)});
    if (!is_near) far_value = words.back().value;
  }
  return in.ok();
}

bytes pack_items(const history& records) {
  bytes packed;
  if (records.empty()) return packed;
  wire_writer out(packed);
  out(records.range().oldest);
  std::vector<record> all(records.size());
  block_builder builder;
  block_codec codec;
  for (std::span<const record> rest = records.read(records.range().oldest, all); !rest.empty();) {
    const std::size_t count = builder.append(rest);
    bytes payload;
    for (const byte_view part : codec.encode(builder.block()))
      payload.insert(payload.end(), part.begin(), part.end());
    out(count, payload);
    builder.clear();
    rest = rest.subspan(count);
  }
  return packed;
}

bool unpack_items(byte_view packed, history& records, const memory_grant& may_use) {
  if (packed.empty()) return true;
  wire_reader in(packed);
  const sequence_number first = in.number();
  in.require(first <= max_sequence);
  auto store = std::make_shared<decoded_records>(first);
  block_codec codec;
  while (!in.rest().empty()) {
    const std::uint64_t count = in.number();
    const byte_view payload = in.blob();
    record_block block;
    in.require(count > 0 && count <= max_chunk_records &&
               may_use(sizeof block + count * sizeof(edge_id)) &&
               codec.decode(payload, count, block) &&
               may_use(block.edges.capacity() * sizeof(record)));
    if (in.ok()) store->add(std::move(block));
  }
  records = history(store);
  return in.ok();
}

}  // namespace bts::file
