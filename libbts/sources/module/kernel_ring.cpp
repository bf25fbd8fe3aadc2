// SPDX-License-Identifier: MIT
#include <sys/ptrace.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <limits>

#include <bts/requests.hpp>

#include "sources/module/request.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

constexpr std::uint64_t kernel_record_size = sizeof(ptrace_bts_record);
constexpr std::size_t records_per_read = 1024;

std::uint32_t config_flags(const ring_config& config) {
  return PTRACE_BTS_O_ALLOC | (config.branches ? PTRACE_BTS_O_TRACE : 0) |
         (config.schedule ? PTRACE_BTS_O_SCHED : 0) |
         (config.stop_signal != 0 ? PTRACE_BTS_O_SIGNAL : 0) |
         (config.source == source_kind::trap ? PTRACE_BTS_O_TRAP : 0) |
         (config.source == source_kind::hardware ? PTRACE_BTS_O_HARDWARE : 0);
}

std::string describe_ring(const ring_config& config) {
  return "a ring of " + std::to_string(config.records) + " records (" +
         std::to_string(config.records * kernel_record_size) + " bytes)";
}

error explain_config_failure(const ring_config& config, const error& failure) {
  const int cause = failure.system_errno;
  switch (cause) {
    case E2BIG:
      return {error_code::limit_exceeded, describe_ring(config) + " exceeds kernel.bts_max_size",
              "ask for fewer records, or raise that sysctl", cause};
    case ENOMEM:
      return {
          error_code::limit_exceeded,
          describe_ring(config) + " exceeds the memory that this user may lock, or its cgroup's",
          "ask for fewer records, raise 'ulimit -l', or grant CAP_IPC_LOCK", cause};
    case EINVAL:
      return {error_code::invalid_argument,
              describe_ring(config) + " cannot stop its thread in time with signal " +
                  std::to_string(config.stop_signal),
              "ask for more records, and name a signal other than SIGKILL", cause};
    case EOPNOTSUPP:
      return {error_code::unsupported, "this processor has no usable Branch Trace Store",
              "use another source", cause};
    case EBUSY:
      return {error_code::busy, "another tool is using the processor's Branch Trace Store",
              "stop perf or GDB's 'record btrace', or use another source", cause};
    default:
      return failure;
  }
}

// Reads through READ requests.
class requested_records final : public record_store {
 public:
  requested_records(kernel_ring ring, sequence_range range) : ring_(ring), range_(range) {}

  sequence_range held() override { return range_; }

  void read(sequence_number first, std::span<record> out) override {
    const sequence_number end = first + out.size();
    const auto copied = ring_.read(end, out);
    const bool readable = copied && copied->total == end;
    std::ranges::fill(out.subspan(readable ? copied->size() : 0),
                      gap{readable ? gap_reason::overwritten : gap_reason::unknown});
    std::ranges::reverse(out);
  }

 private:
  kernel_ring ring_;
  sequence_range range_;
};

}  // namespace

result<void> kernel_ring::configure(const ring_config& config) const {
  if (config.source == source_kind::step || config.source == source_kind::translate) {
    return make_error(error_code::invalid_argument,
                      "the module has no source '" + std::string(name(config.source)) + "'",
                      "use bts::session for that one");
  }
  if (config.records == 0) {
    return make_error(error_code::invalid_argument, "a ring needs at least one record");
  }
  if (config.records > std::numeric_limits<std::uint32_t>::max() / kernel_record_size) {
    return make_error(error_code::limit_exceeded,
                      "the module has no ring of " + std::to_string(config.records) + " records",
                      "ask for fewer: a ring is smaller than 4 GiB");
  }
  const ptrace_bts_config raw{static_cast<std::uint32_t>(config.records * kernel_record_size),
                              config_flags(config), static_cast<std::uint32_t>(config.stop_signal)};
  const auto done = module_request(PTRACE_BTS_CONFIG, tid_, &raw, sizeof raw);
  if (!done) return explain_config_failure(config, done.error());
  return {};
}

result<void> kernel_ring::release() const {
  const ptrace_bts_config raw{0, PTRACE_BTS_O_ALLOC};
  BTS_TRY(module_request(PTRACE_BTS_CONFIG, tid_, &raw, sizeof raw));
  return {};
}

result<ring_config> kernel_ring::status() const {
  ptrace_bts_config raw{};
  BTS_TRY(module_request(PTRACE_BTS_STATUS, tid_, &raw, sizeof raw));
  return ring_config{
      .records = raw.size / kernel_record_size,
      .branches = (raw.flags & PTRACE_BTS_O_TRACE) != 0,
      .schedule = (raw.flags & PTRACE_BTS_O_SCHED) != 0,
      .stop_signal = static_cast<int>(raw.signal),
      .source =
          (raw.flags & PTRACE_BTS_O_HARDWARE) != 0 ? source_kind::hardware : source_kind::trap,
  };
}

result<std::uint64_t> kernel_ring::size() const {
  return module_request(PTRACE_BTS_SIZE, tid_);
}

result<record> kernel_ring::get(std::uint64_t index) const {
  ptrace_bts_record raw{};
  const auto done = module_request(PTRACE_BTS_GET, tid_, &raw, index);
  if (done) return from_kernel(raw);
  if (done.error().system_errno != EINVAL) return done.error();
  return error{error_code::invalid_argument, "the ring holds no record " + std::to_string(index),
               "keep the index below size()", EINVAL};
}

result<void> kernel_ring::clear() const {
  BTS_TRY(module_request(PTRACE_BTS_CLEAR, tid_));
  return {};
}

result<std::vector<record>> kernel_ring::drain() const {
  std::vector<ptrace_bts_record> raw(BTS_TRY(size()));
  BTS_TRY(module_request(PTRACE_BTS_DRAIN, tid_, raw.data(), raw.size() * kernel_record_size));
  std::vector<record> drained(raw.size());
  std::ranges::transform(raw, drained.begin(), from_kernel);
  return drained;
}

result<sequence_range> kernel_ring::held() const {
  ptrace_bts_read request{};
  BTS_TRY(module_request(PTRACE_BTS_READ, tid_, &request, sizeof request));
  return sequence_range{request.oldest, request.written};
}

result<sequence_range> kernel_ring::read(sequence_number end, std::span<record> out) const {
  std::array<ptrace_bts_record, records_per_read> raw;
  ptrace_bts_read request{.records = reinterpret_cast<std::uintptr_t>(raw.data()), .end = end};
  std::uint64_t done = 0;
  do {
    request.count = std::min(raw.size(), out.size() - done);
    const std::uint64_t count =
        BTS_TRY(module_request(PTRACE_BTS_READ, tid_, &request, sizeof request));
    for (const ptrace_bts_record& one : std::span(raw).first(count)) out[done++] = from_kernel(one);
    request.end -= count;
  } while (done < out.size() && request.end > request.oldest);
  return sequence_range{request.end, request.end + done};
}

result<history> kernel_ring::records() const {
  const sequence_range range = BTS_TRY(held());
  return history(std::make_shared<requested_records>(*this, range));
}

bool kernel_ring::stopped_for_room() const {
  siginfo_t info{};
  return ptrace(PTRACE_GETSIGINFO, tid_, nullptr, &info) == 0 && info.si_code == PTRACE_BTS_SI_CODE;
}

}  // namespace bts
