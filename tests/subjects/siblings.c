// SPDX-License-Identifier: MIT
// siblings DEED SCRATCH_FILE
// Its children share translations, and none of them may notice what another does to its own code.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "subject.h"

enum { page = 4096, original = 0x11223344, patched = 0x11223355 };

// The function `answer` gives what its instruction says. The constant begins one byte in.
asm(".text\n"
    ".balign 64\n"
    "answer: mov $0x11223344, %eax\n"
    "ret\n"
    // It has no indirect branch, so only a stop gets a thread out of its translation.
    "await_patch: movl $1, (%rdi)\n"
    "awaited: mov $0x11223344, %eax\n"
    "cmp $0x11223344, %eax\n"
    "je awaited\n"
    "ret\n");
int answer(void);
void* await_patch(void* started);
extern char awaited[];

static void in_child(void (*action)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    action();
    _exit(0);
  }
  CHECK(exit_status_of(child) == 0);
}

static void patch(char* instruction) {
  char* start = instruction - (uintptr_t)instruction % page;
  CHECK(mprotect(start, page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  instruction[1] = (char)patched;
}

static void sees_original(void) {
  CHECK(answer() == original);
}

static void stops_between_two_calls(void) {
  sees_original();
  raise(SIGWINCH);
  sees_original();
}

static void patches_itself(void) {
  sees_original();
  patch((char*)answer);
  CHECK(answer() == patched);
}

static void patches_a_running_thread(void) {
  volatile int started = 0;
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, await_patch, (void*)&started) == 0);
  while (!started) usleep(100);
  patch(awaited);
  CHECK(pthread_join(thread, NULL) == 0);
}

// The lowest of the tracer's mappings. Fails in a process that translates for itself, which has its
// writable tables there.
static char* find_shared_cache(ino_t* inode) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[512];
  while (fgets(line, sizeof line, maps) != NULL && strstr(line, "btstrace (deleted)") == NULL) {
  }
  CHECK(fclose(maps) == 0);
  CHECK(strstr(line, " r-xs ") != NULL);
  *inode = strtoul(strchr(strchr(line, ':'), ' '), NULL, 10);
  return (char*)strtoul(line, NULL, 16);
}

static pid_t tracer;

static void fails_to_write_the_cache(void) {
  ino_t inode = 0;
  char* cache = find_shared_cache(&inode);
  int file = -1;
  for (int number = 0; number < 1024 && file < 0; ++number) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tracer, number);
    struct stat status;
    if (stat(path, &status) == 0 && status.st_ino == inode) file = open(path, O_RDWR);
  }
  CHECK(file >= 0 && write(file, "", 1) < 0 && ftruncate(file, 0) < 0);
  CHECK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, page) < 0);
  CHECK(mmap(NULL, page, PROT_WRITE, MAP_SHARED, file, 0) == MAP_FAILED);
  char* second = mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0);
  CHECK(second != MAP_FAILED && mprotect(second, page, PROT_WRITE) < 0);
  CHECK(madvise(second, page, MADV_REMOVE) < 0);
  CHECK(pwrite(open("/proc/self/mem", O_RDWR), "", 1, (off_t)cache) < 0);
}

static const char* code_path;
static int expected_from_file;

static void runs_the_file(void) {
  int (*function)(void) =
      mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(code_path, O_RDONLY), 0);
  CHECK(function != MAP_FAILED && function() == expected_from_file);
}

// The first write through the mapping changes the file's times, and the second does not.
static void rewrite_file_between_children(void) {
  const int file = open(code_path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(ftruncate(file, page) == 0);
  char* contents = mmap(NULL, page, PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(madvise(contents, page, MADV_DONTFORK) == 0 && close(file) == 0);
  memcpy(contents, (char*)answer, 6);
  expected_from_file = original;
  in_child(runs_the_file);
  contents[1] = (char)patched;
  expected_from_file = patched;
  in_child(runs_the_file);
}

// Two functions, too far apart to be read together.
enum { second_function = 16 * page };
static char* mapped_before;

static void write_functions(const char* path, int second_answer) {
  char code[6];
  memcpy(code, (char*)answer, sizeof code);
  const int file = open(path, O_WRONLY | O_CREAT, 0600);
  CHECK(pwrite(file, code, sizeof code, 0) == sizeof code);
  code[1] = (char)second_answer;
  CHECK(pwrite(file, code, sizeof code, second_function) == sizeof code && close(file) == 0);
}

static char* map_functions(void) {
  const int file = open("merged/code", O_RDONLY);
  char* code = mmap(NULL, second_function + page, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
  CHECK(code != MAP_FAILED && close(file) == 0);
  return code;
}

static void rewrites_and_runs_the_file(void) {
  CHECK(munmap(mapped_before, second_function + page) == 0);
  write_functions("merged/code", patched);
  CHECK(((int (*)(void))(map_functions() + second_function))() == patched);
}

static void runs_the_lower_file(void) {
  CHECK(((int (*)(void))(mapped_before + second_function))() == original);
}

// The write goes to a copy, which has the inode number of the file that stays mapped.
static void keeps_its_file_on_an_overlay(void) {
  CHECK(unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, "") == 0);
  CHECK(mount("tmpfs", code_path, "tmpfs", 0, "") == 0 && chdir(code_path) == 0);
  CHECK(mkdir("lower", 0700) + mkdir("upper", 0700) + mkdir("work", 0700) + mkdir("merged", 0700) ==
        0);
  write_functions("lower/code", original);
  CHECK(mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work") ==
        0);
  mapped_before = map_functions();
  CHECK(((int (*)(void))mapped_before)() == original);
  usleep(20000);  // File times move by the kernel's tick.
  in_child(rewrites_and_runs_the_file);
  in_child(runs_the_lower_file);
  runs_the_lower_file();
}

// The file's first page ends in a jump to a second, which is another mapping.
static void branches_out_of_the_file(void) {
  const int file = open(code_path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  const unsigned char jump[] = {0xe9, 0xfb, 0x0f, 0, 0};
  CHECK(write(file, jump, sizeof jump) == sizeof jump && close(file) == 0);
  char* code = mmap(NULL, (size_t)2 * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code + page, (char*)answer, 6);
  CHECK(mprotect(code + page, page, PROT_READ | PROT_EXEC) == 0);
  CHECK(mmap(code, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, open(code_path, O_RDONLY),
             0) == code);
  struct rusage before;
  struct rusage after;
  getrusage(RUSAGE_SELF, &before);
  for (int round = 0; round < 2000; ++round) CHECK(((int (*)(void))code)() == original);
  getrusage(RUSAGE_SELF, &after);
  CHECK(after.ru_nvcsw - before.ru_nvcsw < 200);  // Each stop is one of these.
}

static void executes_with_a_fault_pending(void) {
  sigset_t set;
  CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGSEGV) == 0);
  CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGSEGV) == 0);
  CHECK(execl("/proc/self/exe", "siblings", "take_fault", "", NULL) == 0);
}

static void takes_the_fault(void) {
  sigset_t set;
  const struct timespec no_time = {0, 0};
  CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGSEGV) == 0);
  CHECK(sigtimedwait(&set, NULL, &no_time) == SIGSEGV);
}

// There is room for the shared cache's descriptor, but not for the arena's beside it.
static void has_one_descriptor_left(void) {
  const int last = dup(0);
  const struct rlimit limit = {last + 1, last + 1};
  CHECK(close(last) == 0 && setrlimit(RLIMIT_NOFILE, &limit) == 0);
  in_child(sees_original);
  const pid_t child = fork();
  if (child == 0) _exit(dup(0) == last ? 0 : 1);
  CHECK(exit_status_of(child) == 0);
}

static void keeps_code_from_its_child(void) {
  const int file = open(code_path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(write(file, (char*)answer, 6) == 6 && close(file) == 0);
  void* code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(code_path, O_RDONLY), 0);
  CHECK(((int (*)(void))code)() == original && madvise(code, page, MADV_DONTFORK) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(((int (*)(void))code)() == original ? 0 : 1);
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void has_the_shared_cache(void) {
  ino_t inode = 0;
  find_shared_cache(&inode);
  sees_original();
}

static void has_the_cache_and_no_descriptor_of_ours(void) {
  has_the_shared_cache();
  for (int count = 0; count < 3; ++count) CHECK(dup(0) == 3 + count);
}

// Neither another user nor another namespace of users can open the tracer's descriptors.
static void becomes_a_stranger(void) {
  CHECK(geteuid() == 0 ? setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0
                       : unshare(CLONE_NEWUSER) == 0);
  closefrom(3);
  in_child(has_the_cache_and_no_descriptor_of_ours);
}

static void takes_a_generous_limit(void) {
  const struct rlimit limit = {8UL << 30, 8UL << 30};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  in_child(has_the_shared_cache);
}

int main(int count, char** arguments) {
  CHECK(count == 3);
  code_path = arguments[2];
  tracer = getppid();
  in_child(sees_original);
  if (strcmp(arguments[1], "pending_fault") == 0) in_child(executes_with_a_fault_pending);
  if (strcmp(arguments[1], "take_fault") == 0) takes_the_fault();
  if (strcmp(arguments[1], "few_descriptors") == 0) in_child(has_one_descriptor_left);
  if (strcmp(arguments[1], "stop") == 0) in_child(stops_between_two_calls);
  if (strcmp(arguments[1], "patch") == 0) in_child(patches_itself);
  if (strcmp(arguments[1], "patch_thread") == 0) in_child(patches_a_running_thread);
  if (strcmp(arguments[1], "write_cache") == 0) in_child(fails_to_write_the_cache);
  if (strcmp(arguments[1], "rewrite_file") == 0) rewrite_file_between_children();
  if (strcmp(arguments[1], "stranger") == 0) in_child(becomes_a_stranger);
  if (strcmp(arguments[1], "generous_limit") == 0) in_child(takes_a_generous_limit);
  if (strcmp(arguments[1], "dont_fork") == 0) in_child(keeps_code_from_its_child);
  if (strcmp(arguments[1], "overlay") == 0) in_child(keeps_its_file_on_an_overlay);
  if (strcmp(arguments[1], "branch_out") == 0) in_child(branches_out_of_the_file);
  in_child(sees_original);
}
