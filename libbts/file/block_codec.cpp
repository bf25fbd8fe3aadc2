// SPDX-License-Identifier: MIT
#include "file/block_codec.hpp"

namespace bts::file {
namespace {

// An edge is stored relative to the one of its type before it, which it often follows in the code.
struct edge_base {
  std::uint64_t address = 0;
  std::uint64_t time_ns = 0;
};

constexpr unsigned type_bits = 2;

void write_edge(wire_writer& out, const record& edge, edge_base& base) {
  const auto tag = [&edge](auto detail) {
    return static_cast<unsigned>(detail) << type_bits | static_cast<unsigned>(edge.type());
  };
  if (edge.is_branch()) {
    out(tag(edge.kind()), fold_sign(edge.from() - base.address),
        fold_sign(edge.to() - edge.from()));
    base.address = edge.to();
  } else if (const auto change = edge.as_schedule()) {
    out(tag(change->exact_place), fold_sign(change->time_ns - base.time_ns));
    base.time_ns = change->time_ns;
  } else {
    out(tag(edge.as_gap()->reason));
  }
}

// A kind or a reason from a later version reads as `unknown`.
template <typename Enum>
Enum known_or_unknown(std::uint64_t value, Enum last) {
  return value <= static_cast<std::uint64_t>(last) ? static_cast<Enum>(value) : Enum::unknown;
}

record read_edge(wire_reader& in, edge_base& base) {
  const std::uint64_t tag = in.number();
  const auto type = static_cast<record_type>(tag & ((1 << type_bits) - 1));
  const std::uint64_t detail = tag >> type_bits;
  if (type == record_type::gap) return gap{known_or_unknown(detail, gap_reason::schedule_lost)};
  if (type == record_type::branch) {
    const std::uint64_t from = base.address + unfold_sign(in.number());
    base.address = from + unfold_sign(in.number());
    return branch{from, base.address, known_or_unknown(detail, branch_kind::ret)};
  }
  base.time_ns += unfold_sign(in.number());
  return schedule{base.time_ns, type == record_type::arrives, detail != 0};
}

}  // namespace

std::array<byte_view, 4> block_codec::encode(const record_block& block) {
  const coded_ids coded = ids_.encode(block.ids, block.edges.size());
  head_.clear();
  wire_writer out(head_);
  out(block.edges.size(), coded.tokens.size(), coded.low_bytes.size());
  edge_base base;
  for (const record& edge : std::span(block.edges).subspan(1)) write_edge(out, edge, base);
  return {head_, coded.tokens, coded.low_bytes, coded.high_bytes};
}

bool block_codec::decode(byte_view payload, std::size_t count, record_block& block) {
  wire_reader in(payload);
  std::size_t edge_count = 0;
  std::size_t token_count = 0;
  std::size_t spelled_count = 0;
  in(edge_count, token_count, spelled_count);
  if (edge_count == 0 || edge_count > max_edges) return false;

  block.edges.resize(1);
  edge_base base;
  while (block.edges.size() < edge_count && in.ok()) block.edges.push_back(read_edge(in, base));
  const coded_ids coded{in.take(token_count), in.take(spelled_count), in.take(spelled_count)};
  if (!in.ok() || !in.rest().empty()) return false;
  block.ids.resize(count);
  return ids_.decode(coded, edge_count, block.ids);
}

}  // namespace bts::file
