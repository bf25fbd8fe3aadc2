/* SPDX-License-Identifier: MIT */
/* Prints all that the first release's C interface can tell of a trace file. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include <bts/bts.h>

static void check(bts_error* error) {
  if (error) errx(1, "%s", bts_error_message(error));
}

static void print_bytes(const char* name, const void* data, size_t size) {
  printf("    %s ", name);
  for (size_t i = 0; i < size; ++i) printf("%02x", ((const uint8_t*)data)[i]);
  putchar('\n');
}

static void print_mapping(const struct bts_mapping* m) {
  printf("    %s %" PRIx64 "-%" PRIx64 " at %" PRIx64 " %" PRIx64 " file %d checksum %x\n", m->path,
         m->start, m->end, m->file_offset, m->image_offset, m->has_file, m->code_checksum);
  print_bytes("build id", m->build_id, m->build_id_size);
}

static bool print_event(const struct bts_event* e, void* unused) {
  (void)unused;
  printf("  event %u before %" PRIu64 ": tid %d, %" PRIx64 " to %" PRIx64 ", code %" PRIx64
         "-%" PRIx64 " since %" PRIu64 ", signal %d/%d at %" PRIx64 ", status %d, %d%d%d%d %s\n",
         e->type, e->sequence, e->tid, e->from, e->to, e->start, e->end, e->uncertain_since,
         e->signal, e->signal_code, e->fault_address, e->wait_status, e->detached, e->is_32_bit,
         e->ended_process, e->since_mapped, e->path ? e->path : "");
  if (e->mapping) print_mapping(e->mapping);
  if (e->code) print_bytes("code", e->code, e->end - e->start);
  if (e->crash_registers) print_bytes("registers", e->crash_registers, sizeof *e->crash_registers);
  return true;
}

static bool print_thread(const struct bts_thread* thread, void* trace) {
  printf("thread %u: %d/%d %s, source %u, %d%d\n", thread->id, thread->pid, thread->tid,
         thread->name, thread->source, thread->is_32_bit, thread->ended);
  check(bts_trace_events(trace, thread->id, print_event, NULL));
  bts_history* history = NULL;
  check(bts_history_open(trace, thread->id, &history));
  for (uint64_t index = 0; index < bts_history_size(history); ++index) {
    struct bts_record r;
    size_t count = 0;
    check(bts_history_read(history, index, &r, 1, &count));
    printf("  record %" PRIu64 ": %d/%d/%d/%d %" PRIx64 " to %" PRIx64 " at %" PRIu64 "\n",
           r.sequence, r.type, r.branch_kind, r.gap_reason, r.exact_place, r.from, r.to, r.time_ns);
  }
  bts_history_free(history);
  return true;
}

static bool note_damage(const char* text, void* unused) {
  (void)text, (void)unused;
  puts("damaged");
  return false;
}

int main(int argc, char** argv) {
  if (argc != 2) errx(2, "usage: dump_trace FILE");
  bts_file* file = NULL;
  struct bts_run run = {.size = sizeof run};
  check(bts_file_open(argv[1], &file));
  check(bts_file_run(file, &run));
  printf("process %d, source %u, end %u, status %d\n", run.pid, run.source, run.end,
         run.wait_status);
  for (const char* const* word = run.command; *word; ++word) printf("argument %s\n", *word);
  for (const char* const* text = run.failures; *text; ++text) printf("failure %s\n", *text);
  check(bts_trace_threads(bts_file_trace(file), print_thread, (void*)bts_file_trace(file)));
  check(bts_file_damage(file, note_damage, NULL));
  bts_file_free(file);
  return 0;
}
