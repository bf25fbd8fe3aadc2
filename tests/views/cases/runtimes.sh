# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT
# Crashes under real runtimes, with no options. The report must name the culprit in its first lines,
# and its stack must have all that GDB's has at the same crash.

# crash_under STATUS CMD...
crash_under() {
  record "$1" -- "${@:2}"
  expect '^Call stack' err
  view report
}

expect_fault_in_extension() {
  expect_early "through a NULL pointer, in store_result \($(at extension.c store)\)"
  expect '^ +[0-9]+ +call +(Java_Extension_run|napi_register_module_v1) .*-> store_result'
}

case_python() {
  local command=(/usr/bin/python3 -X faulthandler -c
    "import ctypes; ctypes.CDLL('$programs/extension.so').Java_Extension_run()")
  crash_under 139 "${command[@]}"
  expect_fault_in_extension
  expect '^  ended in .*raise.*\(SIGSEGV handler\)$'
  expect_stack_of_gdb "${command[@]}"
}

case_java() {
  javac -J-XX:TieredStopAtLevel=1 -d . "$here/programs/Extension.java"
  local command=(java -Xint -XX:+UseSerialGC -XX:-UsePerfData Extension "$programs/extension.so")
  crash_under 134 "${command[@]}"
  expect_fault_in_extension
  expect '^  ended in .*VMError::report_and_die.*\(SIGSEGV handler\)$'
  # The JVM faults on purpose as it starts.
  # shellcheck disable=SC2034  # For expect_stack_of_gdb.
  gdb_commands=(-ex 'handle SIGSEGV nostop noprint' -ex 'set breakpoint pending on'
    -ex 'break store_result' -ex run -ex 'handle SIGSEGV stop' -ex continue)
  expect_stack_of_gdb "${command[@]}"
}

case_node() {
  local command=(node -e "process.dlopen({exports: {}}, '$programs/extension.so')")
  crash_under 139 "${command[@]}"
  expect_fault_in_extension
  expect_stack_of_gdb "${command[@]}"

  # It names its native frames before it aborts, which outlasts the ring.
  crash_under 134 node -e 'process.abort()'
  expect '^ +[0-9]+ +call\*? .*-> node::Abort'
}

# Gives the server that is about to start in this folder a DEBUG command.
ask_redis() {
  rm -f socket
  for _ in {1..1200}; do
    [[ ! -S socket ]] || break
    sleep 0.1
  done
  timeout 120 redis-cli -s socket debug "$1" &>/dev/null || true
}

case_redis() {
  # Its memory test at a crash overwrites its rseq area for a while. Traced or not, the kernel
  # answers a preemption in that time with SIGSEGV.
  local command=(redis-server --port 0 --unixsocket socket --enable-debug-command yes --save ''
    --crash-memcheck-enabled no)
  local row status way wanted
  for row in '139:segfault:forbidden access to .* in debugCommand' \
    '134:assert:an assertion failed in debugCommand'; do
    IFS=: read -r status way wanted <<<"$row"
    rm -f socket
    ask_redis "$way" &
    crash_under "$status" "${command[@]}"
    wait
    expect_early "$wanted"
    rm -f socket
    ask_redis "$way" &
    expect_stack_of_gdb "${command[@]}"
    wait
  done
}

build_go() {
  GOCACHE=$PWD/cache GOFLAGS='' go build "$@" "$here/programs/panics.go"
}

case_go() {
  build_go -o whole
  build_go -o stripped -ldflags='-s -w'
  local program way
  for program in stripped whole; do
    for way in index panic nil; do
      crash_under 2 "./$program" "$way"
      expect_early "main.work \($(at panics.go "$way")\)"
    done
    expect '#1 +main.worker'
  done
  expect_early '^SIGSEGV .* through a NULL pointer'
  expect_stack_of_gdb ./whole nil

  # A deep goroutine's traceback outlasts the default ring as any outlasts this one.
  for way in panic nil; do
    record 2 --last 100 -- ./whole "$way"
    view report
    expect_early "main.work \($(at panics.go "$way")\)"
  done
  expect '^SIGSEGV'
  # Now and then the scheduler runs other goroutines between the panic and its first words.
  for _ in {1..4}; do
    record 2 --last 1000 -- ./whole panic
    grep -q 'no longer in the ring' err || break
  done
  expect '^ +[0-9]+ +call +main.work .*-> runtime.gopanic' err
  expect '#1 +main.worker' err
  # The panic ends on the system stack, and the callers are on the goroutine's.
  record 2 --last 10 --no-output -- ./whole index
  expect "#0 +main.work +$(at panics.go index)" err
  expect '#1 +main.worker' err

  # When its stack grows, and how many threads the runtime starts, is no difference.
  record 0 --all -- ./whole alone
  mv trace first
  record 0 --all -- ./whole alone
  btstrace diff first trace >out || (($? == 1))
  expect '^The runs (took the same path|part at)'
  refute 'part at (gogo|gosave|main\.descend)'
  refute '^Only .* has thread'

  # The deepest goroutine has some 25 frames, and the runtime a dozen above them.
  record 0 --all -- ./whole none
  view export --format folded
  expect 'main.worker;main.work [0-9]+$'
  refute '(;.*){64}'
  refute 'main.worker;.*main.worker'
}

case_rust() {
  /usr/bin/rustc -g -O "$here/programs/panics.rs" -o unwinds
  /usr/bin/rustc -g -C panic=abort "$here/programs/panics.rs" -o aborts
  export RUST_BACKTRACE=0
  local way
  for way in index panic unwrap; do
    crash_under 101 ./unwinds "$way"
    expect_early "panics::work \($(at panics.rs "$way")\) panicked"
    crash_under 134 ./aborts "$way"
    expect_early "panics::work \($(at panics.rs "$way")\) panicked"
  done
  expect_stack_of_gdb ./aborts unwrap

  # Printing a backtrace takes many rings' worth of branches.
  local row
  for row in 101:unwinds 134:aborts; do
    RUST_BACKTRACE=1 crash_under "${row%:*}" "./${row#*:}" index
    expect_early "panics::work \($(at panics.rs index)\) panicked"
    expect '^ +[0-9]+ +call\*? +panics::work .*-> core::panicking::panic_bounds_check'
    expect "#0 +panics::work +$(at panics.rs index)"
    expect '#[0-9]+ +__libc_start_main'
  done
  # A panic that the program has lived through is not the cause of its end.
  RUST_BACKTRACE=1 crash_under 3 ./unwinds survive
  expect_early "panics::main \($(at panics.rs exit)\) called"
  refute 'panicked'
  /usr/bin/rustc -g "$here/programs/fails.rs" -o fails
  crash_under 1 ./fails
  expect_early 'fails::main \(fails.rs:[0-9]+\) returned that status'
  # With no output, there is no telling when a panic begins.
  RUST_BACKTRACE=1 record 134 --no-output -- ./aborts index
  expect 'no longer in the ring' err
}

case_sanitizers() {
  gcc -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-sanitize=object-size,null \
    "$here/programs/sanitized.c" -o program
  local way
  for way in overrun memset overflow; do
    crash_under 1 ./program "$way"
    expect_early "a sanitizer found an error in misbehave \($(at sanitized.c "$way")\)"
  done
  crash_under 1 ./program null
  expect_early "through a NULL pointer, in misbehave \($(at sanitized.c null)\)"
  expect_stack_of_gdb ./program null
}

case_thread_sanitizer() {
  gcc -O1 -g -fsanitize=thread "$here/programs/racing.c" -o program
  # It can't cope with as much address randomisation as newer kernels have.
  crash_under 66 setarch -R ./program
  expect_early "a sanitizer found an error in write_second \\($(at racing.c race)\\)"
  # A child has more of the tracer's mappings, and it checks where they all are.
  crash_under 66 sh -c 'setarch -R ./program; exit'
  expect_early "a sanitizer found an error in write_second \\($(at racing.c race)\\)"
}
