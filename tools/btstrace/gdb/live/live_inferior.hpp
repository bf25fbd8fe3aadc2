// SPDX-License-Identifier: MIT
#pragma once

#include "debuggee.hpp"
#include "gdb/inferior.hpp"
#include "run_control.hpp"

namespace bts::gdb {

// Running processes, traced by libbts. It outlives connections. When it is destroyed, launched
// programs are killed and the others let go.
class live_inferior final : public inferior {
 public:
  explicit live_inferior(launcher starter) : control_(target_, std::move(starter)) {}

  run_control& control() override { return control_; }
  std::vector<thread_ref> threads(thread_pattern pattern) override;
  std::optional<thread_ref> find_thread(pid_t tid) override;
  std::string name_of_thread(pid_t tid) override;
  const register_layout& layout(pid_t tid) override;
  result<register_file> load_registers(pid_t tid) override;
  result<void> store_registers(pid_t tid, const register_file& changed) override;
  result<siginfo_t> signal_info(pid_t tid) override;
  result<void> set_signal_info(pid_t tid, const siginfo_t& info) override;
  result<std::size_t> read_memory(pid_t tid, std::uint64_t address,
                                  std::span<std::uint8_t> out) override;
  result<void> write_memory(pid_t tid, std::uint64_t address,
                            std::span<const std::uint8_t> data) override;
  result<std::string> auxiliary_vector(pid_t tid) override;
  result<std::string> program_path(pid_t tid) override;
  [[nodiscard]] const std::vector<shared_library>* libraries() const override { return nullptr; }
  result<void> change_point(thread_pattern where, const request::change_point& point) override;
  result<void> catch_calls(thread_pattern where, const request::catch_calls& wanted) override;
  std::string_view learn_symbol(pid_t tid, const request::symbol& answer) override;
  result<std::uint64_t> thread_local_address(pid_t tid, std::uint64_t link_map,
                                             std::uint64_t offset) override;
  const trace& trace_of(pid_t tid) override;
  [[nodiscard]] symbol_options symbol_sources() const override { return {}; }
  thread_info traced_thread(pid_t tid) override;
  recording* find_recording(pid_t tid) override;
  void start_recording(pid_t tid, std::uint64_t buffer_size) override;
  void stop_recording(pid_t tid) override;
  result<unique_fd> open_file(pid_t viewer, const std::string& path) override;
  result<std::string> link_target(const std::string& path) override;

 private:
  thread& known(pid_t tid) { return *target_.find_thread(tid); }

  debuggee target_;
  run_control control_;
};

}  // namespace bts::gdb
