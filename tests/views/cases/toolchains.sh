# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT
# Names and lines, for the ways in which programs are compiled, linked and stripped.

three_frames=$here/programs/three_frames.c

# For each branch from ./program, oldest first: its function, and each frame with its line.
program_frames() {
  view show --format jsonl --oldest-first --module program "$@"
  jq -r 'select(.type == "branch" and (.from_module // "" | endswith("/program"))) |
    [.from_symbol] + ((.from_inlined // [{function: .from_symbol, file: .from_file, line: .from_line}]) |
      map("\(.function) \(.file // "" | sub(".*/"; "")):\(.line)")) | join(" | ")' out
}

# For a trace of ./program, a build of three_frames.c: checks the frames that it is known to have.
expect_three_frames() {
  program_frames "$@" >frames
  [[ ! -s err ]] || fail "$(<err)"
  expect "^leaf \| poke three_frames.c:[0-9]+ \| leaf $(at three_frames.c 'poke call')$" frames
  expect "^serve \| serve $(at three_frames.c 'leaf call')$" frames
}

check_three_frames() {
  record 139 --quiet --last 100 -- ./program
  expect_three_frames "$@"
}

# Compares the frames that check_three_frames left with those of another build of the same code.
expect_frames_of() {
  expect_same "$(grep -E '^(leaf|serve|main) ' "$1")" "$(grep -E '^(leaf|serve|main) ' frames)"
}

# The discarded function is long enough for its lines, from address 0 on, to reach the real code.
case_discarded_functions() {
  local linker version
  {
    echo 'volatile int unused; void discarded(void) {'
    printf 'unused += 3;\n%.0s' {1..2000}
    echo "}"$'\n'"#include \"$three_frames\""
  } >source.c
  for version in 4 5; do
    gcc -O1 -gdwarf-$version -ffunction-sections -c source.c
    gcc -o program source.o
    check_three_frames
    mv frames reference
    for linker in bfd gold lld; do
      gcc -fuse-ld=$linker -Wl,--gc-sections -o program source.o
      if nm program | grep -w discarded; then fail "$linker kept the function"; fi
      check_three_frames
      expect_frames_of reference
      view report
      expect "in poke \($(at three_frames.c fault)\)"
    done
  done
}

case_compressed_debug_sections() {
  local bits method
  for bits in 64 32; do
    gcc -m$bits -O1 -g -o plain "$three_frames"
    cp plain program
    source_name=step record 139 -- ./program  # The source that takes both sizes.
    for method in zstd zlib zlib-gnu; do
      objcopy --compress-debug-sections=$method plain program
      if cmp -s plain program; then fail "$method changed nothing"; fi
      expect_three_frames
    done
  done
}

case_split_debug_information() {
  local compiler version layout
  for compiler in gcc clang-19; do
    for version in 4 5; do
      # Ranges are written in another way where a unit's code is all in one section.
      for layout in -fno-function-sections -ffunction-sections; do
        $compiler -O1 -gdwarf-$version $layout -o program "$three_frames"
        check_three_frames
        mv frames reference
        $compiler -O1 -gdwarf-$version $layout -gsplit-dwarf -c "$three_frames"
        $compiler -O1 -gdwarf-$version -gsplit-dwarf -DWORK=other -c "$here/programs/library.c"
        $compiler -o program library.o three_frames.o
        check_three_frames
        expect_frames_of reference
      done
      llvm-dwp-19 -o program.dwp library.dwo three_frames.dwo
      rm ./*.dwo
      check_three_frames
      expect_frames_of reference
      rm program.dwp
    done
  done
}

case_split_unit_that_moved_or_changed() {
  gcc -O1 -g -gsplit-dwarf -c "$three_frames"
  gcc -o program three_frames.o
  mkdir kept
  objcopy --compress-debug-sections=zstd three_frames.dwo kept/three_frames.dwo
  rm three_frames.dwo
  mkfifo three_frames.dwo
  check_three_frames --debug-dir kept
  gcc -O0 -g -gsplit-dwarf -Dpoke=other -o kept/three_frames.o -c "$three_frames"
  program_frames --debug-dir kept >frames
  expect 'split debug information of program is missing or has changed' err
  expect "^serve \| serve $(at three_frames.c 'leaf call')$" frames
  refute other frames
}

case_mini_debug_info() {
  gcc -O1 -o program "$three_frames"
  objcopy --only-keep-debug program symbols
  xz symbols
  objcopy --strip-all --add-section .gnu_debugdata=symbols.xz program
  record 139 -- ./program
  view calls
  expect ' serve'
  view report
  expect 'leaf'
}

case_basic_block_sections() {
  clang-19 -O1 -g -fbasic-block-sections=all -o program "$three_frames"
  nm program >symbols
  expect 'serve\.__part\.[0-9]' symbols
  check_three_frames
  view report
  refute __part
  view profile --top 0
  refute __part
  expect_same 1 "$(grep -cE '^( +[0-9.]+){4} +serve +program$' out)"
}

case_cold_parts_of_functions_with_one_name() {
  gcc -O2 -g -DENTRY=first -c -o first.o "$here/programs/same_names.c"
  gcc -O2 -g -DENTRY=second -c -o second.o "$here/programs/same_names.c"
  echo 'volatile int sink; void first(void), second(void); int main() { first(); second(); }' >main.c
  gcc -o program main.c first.o second.o
  expect_same 2 "$(nm program | grep -c ' check\.cold$')"
  record 0 --all -- ./program
  view export --format folded
  expect ';first;check;complain 1$'
  expect ';second;check;complain 1$'
  refute cold
}

# Without the branches that main's first line takes if the scheduler happens to preempt it there.
go_frames() {
  program_frames | grep '^main\.' | grep -v " $(at inlined.go start)$"
}

case_stripped_go() {
  local mode
  export GOCACHE=$build/tests/views/go-cache
  go build -o program "$here/programs/inlined.go"
  record 0 --all -- ./program
  go_frames >reference
  for mode in internal external; do
    go build -ldflags="-s -w -B 0x0123456789abcdef -linkmode=$mode" -o program "$here/programs/inlined.go"
    strip program
    record 0 --all -- ./program
    go_frames >frames
    expect "main.forward $(at inlined.go 'work call') \| main.main $(at inlined.go 'forward call')" frames
    expect_same "$(<reference)" "$(<frames)"
  done
}
