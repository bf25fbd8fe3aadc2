// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <bts/process_image.hpp>
#include <bts/trace_file.hpp>

#include "ended_run.hpp"
#include "gdb/inferior.hpp"
#include "gdb/private_directory.hpp"
#include "gdb/thread_storage.hpp"

namespace bts::gdb {

struct saved_choice {
  std::optional<pid_t> pid;              // By default, the one that crashed.
  std::string core_path;                 // Empty for none.
  std::optional<std::uint64_t> records;  // How far back GDB sees in each thread.
  symbol_options symbols;
};

// One process of a trace file, stopped at its end. Nothing in it can be changed.
class saved_inferior final : public inferior {
 public:
  // Says on standard error what is missing from the picture that GDB will get.
  static result<std::unique_ptr<saved_inferior>> open(trace_file file, const saved_choice& choice);

  // What GDB has to be told before it connects, as commands.
  [[nodiscard]] const std::vector<std::string>& settings() const { return settings_; }

  execution& control() override { return *run_; }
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
  [[nodiscard]] const std::vector<shared_library>* libraries() const override {
    return &libraries_;
  }
  result<void> change_point(thread_pattern where, const request::change_point& point) override;
  result<void> catch_calls(thread_pattern where, const request::catch_calls& wanted) override;
  std::string_view learn_symbol(pid_t tid, const request::symbol& answer) override;
  result<std::uint64_t> thread_local_address(pid_t tid, std::uint64_t link_map,
                                             std::uint64_t offset) override;
  const trace& trace_of(pid_t tid) override;
  [[nodiscard]] symbol_options symbol_sources() const override { return symbols_; }
  thread_info traced_thread(pid_t tid) override;
  recording* find_recording(pid_t tid) override;
  void start_recording(pid_t tid, std::uint64_t buffer_size) override;
  void stop_recording(pid_t tid) override;
  result<unique_fd> open_file(pid_t viewer, const std::string& path) override;
  result<std::string> link_target(const std::string& path) override;

 private:
  saved_inferior(trace_file file, const saved_choice& choice, private_directory copies);

  result<void> load(const saved_choice& choice);
  result<std::string> file_for_gdb(const loaded_image& image);
  result<void> offer_debug_file(const elf_file& file);
  void find_link_maps(const final_thread& viewer);
  void describe_limits() const;
  [[nodiscard]] const final_thread& known(pid_t tid) const { return *threads_.at(tid); }

  trace_file file_;
  symbol_options symbols_;
  resolver code_;
  private_directory copies_;  // Of the images that are in no file which GDB could open.
  std::uint64_t records_shown_;
  std::optional<process_image> image_;
  std::optional<ended_run> run_;
  std::map<pid_t, const final_thread*> threads_;
  std::map<pid_t, recording> recordings_;
  std::string program_path_;
  std::vector<shared_library> libraries_;
  std::vector<std::string> settings_;
  thread_storage storage_;
};

}  // namespace bts::gdb
