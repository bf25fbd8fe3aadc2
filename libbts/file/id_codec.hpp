// SPDX-License-Identifier: MIT
// Turns a sequence of edge ids into the places where a predictor is wrong about it.
//
// The predictor guesses that the last few ids are followed by what followed them the last time.
// Each token is one byte: how many guesses were right, and then how to find the id that came next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "file/record_block.hpp"
#include "file/wire.hpp"

namespace bts::file {

struct coded_ids {
  byte_view tokens;
  // The ids that had to be spelled out, a byte of each in each.
  byte_view low_bytes;
  byte_view high_bytes;
};

// Holds only scratch memory: every call starts from the same empty predictor.
class id_codec {
 public:
  // The result is valid until the next call.
  coded_ids encode(std::span<const edge_id> ids, std::size_t edge_count);
  // Fills `ids` with numbers below `edge_count`. False unless `coded` describes exactly that many.
  bool decode(const coded_ids& coded, std::size_t edge_count, std::span<edge_id> ids);

 private:
  void reset(std::size_t id_count, std::size_t edge_count);

  unsigned guess_bits_ = 0;
  std::vector<edge_id> guesses_;  // By the hash of the last few ids.
  // By edge: the last four ids that followed it against the guess, the latest in the low bits.
  std::vector<std::uint64_t> surprises_;
  scratch_vector<std::uint8_t> tokens_;
  scratch_vector<std::uint8_t> low_bytes_;
  scratch_vector<std::uint8_t> high_bytes_;
};

}  // namespace bts::file
