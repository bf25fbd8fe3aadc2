// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <gelf.h>
#include <sys/procfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "sources/harness.hpp"
#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"

namespace bts::testing {
namespace {

std::vector<registers> registers_in_core(const std::string& path) {
  elf_version(EV_CURRENT);
  const unique_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Elf* elf = elf_begin(file.get(), ELF_C_READ, nullptr);
  std::vector<registers> threads;
  GElf_Phdr notes;
  if (gelf_getphdr(elf, 0, &notes) != nullptr) {
    Elf_Data* data =
        elf_getdata_rawchunk(elf, static_cast<off_t>(notes.p_offset), notes.p_filesz, ELF_T_NHDR);
    GElf_Nhdr note;
    std::size_t name = 0;
    std::size_t contents = 0;
    for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &name, &contents)) != 0;) {
      if (note.n_type != NT_PRSTATUS) continue;
      const char* status = static_cast<const char*>(data->d_buf) + contents;
      std::memcpy(&threads.emplace_back(), status + offsetof(elf_prstatus, pr_reg),
                  sizeof(registers));
    }
  }
  elf_end(elf);
  return threads;
}

class core_file : public ::testing::TestWithParam<int> {};

TEST_P(core_file, has_the_own_registers_of_every_thread) {
  if (must(read_whole_file("/proc/sys/kernel/core_pattern")) != "core\n") {
    GTEST_SKIP() << "kernel.core_pattern sends core files elsewhere";
  }
  std::string folder = ::testing::TempDir() + "bts-core-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  command crashing{{subject_program("crashes_while_busy"), folder}};
  if (GetParam() == SIGSYS) crashing.arguments.emplace_back("seccomp");
  session traced = must(session::launch(crashing, {.source = source_kind::translate}));
  const auto mappings = traced.code_mappings(traced.pid());
  const auto text = *std::find_if(mappings.begin(), mappings.end(),
                                  [](const auto& code) { return code->has_file; });
  EXPECT_EQ(run_to_end(traced), GetParam() | WCOREFLAG);

  std::string core = folder + "/core";
  if (access(core.c_str(), F_OK) != 0) core += "." + std::to_string(traced.pid());
  const std::vector<registers> threads = registers_in_core(core);
  unlink(core.c_str());
  rmdir(folder.c_str());
  ASSERT_EQ(threads.size(), 3U);
  for (const registers& regs : threads) {
    EXPECT_TRUE(regs.rip >= text->start && regs.rip < text->end) << std::hex << regs.rip;
    EXPECT_EQ(regs.gs_base, 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(signals, core_file, ::testing::Values(SIGILL, SIGSYS));

}  // namespace
}  // namespace bts::testing
