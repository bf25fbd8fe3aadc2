/* SPDX-License-Identifier: MIT */
/*
 * The C interface of libbts: sessions, histories, events, times, trace files, names and diagnosis.
 *
 * Each call does what its namesake in the C++ headers does, and fails in the same ways. The
 * threading rules are in libbts(3).
 *
 * A call that can fail returns NULL or an error, which the caller frees. Any such call may fail
 * with BTS_ERROR_NO_MEMORY, and none throws. Pointers must not be NULL unless that is said; the
 * _free calls take it.
 *
 * A struct that begins with `size` only ever grows at its end. Set `size` to its sizeof before
 * passing it, in either direction. Fields that the other side doesn't know count as zero; a nonzero
 * one that the library doesn't know is BTS_ERROR_UNSUPPORTED. Enumerations may grow too, and an
 * unknown source, watch kind or end of a run is BTS_ERROR_INVALID_ARGUMENT. No struct ends in
 * padding, where a new field would not show in `size`; unnamed bit-fields fill it for good.
 */
#ifndef BTS_BTS_H
#define BTS_BTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include <bts/export.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct bts_error bts_error;
typedef struct bts_session bts_session;
typedef struct bts_file bts_file;
typedef struct bts_writer bts_writer;
typedef struct bts_trace bts_trace; /* What a session and a file have in common. */
typedef struct bts_history bts_history;
typedef struct bts_times bts_times;
typedef struct bts_resolver bts_resolver;

/* The version of the library that is loaded, such as "0.1.0". */
BTS_API const char* bts_version(void);

/* Errors */

enum bts_error_code {
  BTS_ERROR_NO_MEMORY = -1,
  BTS_ERROR_SYSTEM = 1,
  BTS_ERROR_INVALID_ARGUMENT,
  BTS_ERROR_PERMISSION_DENIED,
  BTS_ERROR_UNSUPPORTED,
  BTS_ERROR_BUSY,
  BTS_ERROR_LIMIT_EXCEEDED,
  BTS_ERROR_NOT_FOUND,
  BTS_ERROR_NOT_STOPPED,
  BTS_ERROR_CANNOT_EXECUTE,
  BTS_ERROR_BAD_FORMAT
};

BTS_API enum bts_error_code bts_error_kind(const bts_error* error);
BTS_API const char* bts_error_message(const bts_error* error);
BTS_API const char* bts_error_remedy(const bts_error* error); /* May be empty. */
BTS_API int bts_error_errno(const bts_error* error);          /* May be 0. */
BTS_API void bts_error_free(bts_error* error);

/* Sources */

enum bts_source {
  BTS_SOURCE_AUTO,
  BTS_SOURCE_TRANSLATE,
  BTS_SOURCE_HARDWARE,
  BTS_SOURCE_TRAP,
  BTS_SOURCE_STEP
};

BTS_API const char* bts_source_name(uint32_t source); /* NULL if there is no such source. */
BTS_API bts_error* bts_source_probe(uint32_t source);

/* Histories */

enum bts_record_type { BTS_RECORD_GAP, BTS_RECORD_BRANCH, BTS_RECORD_ARRIVES, BTS_RECORD_DEPARTS };

enum bts_branch_kind {
  BTS_BRANCH_UNKNOWN,
  BTS_BRANCH_CONDITIONAL,
  BTS_BRANCH_JUMP,
  BTS_BRANCH_INDIRECT_JUMP,
  BTS_BRANCH_CALL,
  BTS_BRANCH_INDIRECT_CALL,
  BTS_BRANCH_RETURN
};

enum bts_gap_reason {
  BTS_GAP_UNKNOWN,
  BTS_GAP_OVERWRITTEN,
  BTS_GAP_RESTARTABLE_SEQUENCE,
  BTS_GAP_CORRUPTED,
  BTS_GAP_SOURCE_LOST,
  BTS_GAP_UNTRACEABLE,
  BTS_GAP_DAMAGED_FILE,
  BTS_GAP_SCHEDULE_LOST
};

/* Records come in arrays, so this struct never grows. Fields of other types are zero. */
struct bts_record {
  uint64_t sequence;
  uint64_t from;       /* A branch. */
  uint64_t to;         /* A branch. */
  uint64_t time_ns;    /* Arrives or departs. */
  uint8_t type;        /* enum bts_record_type */
  uint8_t branch_kind; /* enum bts_branch_kind */
  uint8_t gap_reason;  /* enum bts_gap_reason */
  bool exact_place;    /* Arrives or departs. */
  uint32_t reserved;
};

/* What the thread holds now; empty for an unknown one. It may outlive the session or file. */
BTS_API bts_error* bts_history_open(const bts_trace* trace, uint32_t thread, bts_history** history);
BTS_API void bts_history_free(bts_history* history);
BTS_API uint64_t bts_history_size(const bts_history* history);
/* The oldest record's sequence number, which is also how many were overwritten. */
BTS_API uint64_t bts_history_oldest(const bts_history* history);
/* Copies up to `capacity` records, newest first, from `index` on; index 0 is the newest. */
BTS_API bts_error* bts_history_read(const bts_history* history, uint64_t index,
                                    struct bts_record* records, size_t capacity, size_t* count);
/* The same for `index`, `index + step` and so on. With a negative step, they come oldest first. */
BTS_API bts_error* bts_history_read_every(const bts_history* history, uint64_t index, int64_t step,
                                          struct bts_record* records, size_t capacity,
                                          size_t* count);

/* Threads and events. What a visitor is given lasts until it returns; true means "go on". */

struct bts_thread {
  size_t size;
  uint32_t id;
  pid_t pid;
  pid_t tid;
  uint32_t source; /* enum bts_source */
  const char* name;
  bool is_32_bit;
  bool ended;
  unsigned : 16;
  unsigned : 32;
};

struct bts_mapping {
  size_t size;
  uint64_t start;
  uint64_t end;
  uint64_t file_offset;
  uint64_t image_offset;
  const char* path;
  const uint8_t* build_id;
  size_t build_id_size;
  bool has_file;
  uint32_t code_checksum;
};

/* Each with the fields of struct bts_event that it sets, besides `sequence`. */
enum bts_event_type {
  BTS_EVENT_THREAD_STARTED,   /* to; tid, the creator or 0 */
  BTS_EVENT_THREAD_ENDED,     /* from, wait_status, detached, ended_process */
  BTS_EVENT_SIGNAL_DELIVERED, /* from, signal*, fault_address; to unless fatal; crash_registers */
  BTS_EVENT_SIGNAL_RETURNED,  /* from, to */
  BTS_EVENT_PC_MOVED,         /* from, to */
  BTS_EVENT_RSEQ_ABORTED,     /* from, to */
  BTS_EVENT_PROGRAM_EXECUTED, /* to, path, is_32_bit */
  BTS_EVENT_CODE_MAPPED,      /* start, end, uncertain_since, mapping */
  BTS_EVENT_CODE_UNMAPPED,    /* start, end, uncertain_since; tid, who did it or 0 */
  BTS_EVENT_CODE_SAVED        /* start, end, uncertain_since, code, since_mapped */
};

struct bts_event {
  size_t size;
  uint64_t sequence; /* It came just before the record with this number. */
  uint32_t type;     /* enum bts_event_type */
  pid_t tid;
  uint64_t from; /* Where the thread was, */
  uint64_t to;   /* and where it went on. */
  uint64_t start;
  uint64_t end;
  uint64_t uncertain_since;
  uint64_t fault_address;
  const char* path;
  const struct bts_mapping* mapping;
  const uint8_t* code;
  const struct user_regs_struct* crash_registers;
  int signal;
  int signal_code;
  int wait_status;
  bool detached;
  bool is_32_bit;
  bool ended_process;
  bool since_mapped;
};

typedef bool bts_thread_visitor(const struct bts_thread* thread, void* context);
typedef bool bts_event_visitor(const struct bts_event* event, void* context);
typedef bool bts_mapping_visitor(const struct bts_mapping* mapping, void* context);
typedef bool bts_text_visitor(const char* text, void* context);

/* Both go oldest first. A visitor may make only those calls that take a const session or trace. */
BTS_API bts_error* bts_trace_threads(const bts_trace* trace, bts_thread_visitor* visit,
                                     void* context);
BTS_API bts_error* bts_trace_events(const bts_trace* trace, uint32_t thread,
                                    bts_event_visitor* visit, void* context);

/* Gets either a record or an event; the other is NULL. */
typedef bool bts_timeline_visitor(const struct bts_record* record, const struct bts_event* event,
                                  void* context);

/*
 * A thread's records and events as they happened: from the first whose number is at least
 * `sequence` on or, `backwards`, all that came before that one. So 0 and UINT64_MAX give the whole.
 */
BTS_API bts_error* bts_trace_timeline(const bts_trace* trace, uint32_t thread, uint64_t sequence,
                                      bool backwards, bts_timeline_visitor* visit, void* context);

/* Times, which are CLOCK_MONOTONIC in nanoseconds. */

/* An estimate, and the bounds within which the truth lies. These come in arrays, and never grow. */
struct bts_moment {
  uint64_t ns;
  uint64_t earliest_ns;
  uint64_t latest_ns; /* UINT64_MAX if it is not known. */
};

struct bts_time_spent {
  size_t size;
  uint64_t running_ns;
  uint64_t system_call_ns;
  uint64_t stopped_ns; /* For its tracer, a debugger or job control. */
  uint64_t stalled_ns; /* With no CPU, or in a page fault. */
};

struct bts_system_call {
  size_t size;
  uint64_t sequence; /* It came just before the record with this number. */
  uint64_t start_ns;
  uint64_t end_ns; /* Unless it `has_returned`: the last time that it was known not to have. */
  int64_t result;  /* The errno negated, for a failure. */
  uint64_t arguments[6];
  const char* name; /* Empty for a number that the library does not know. */
  int number;
  bool is_32_bit;
  bool has_returned;
  unsigned : 16;
};

typedef bool bts_system_call_visitor(const struct bts_system_call* call, void* context);

/* What the thread has now. It may outlive the session or file. BTS_ERROR_NOT_FOUND if it has none.
 */
BTS_API bts_error* bts_times_open(const bts_trace* trace, uint32_t thread, bts_times** times);
BTS_API void bts_times_free(bts_times* times);
/* When the `count` records `sequence`, `sequence + step` and so on were made. */
BTS_API bts_error* bts_times_read(const bts_times* times, uint64_t sequence, int64_t step,
                                  struct bts_moment* moments, size_t count);
/* The first record that was made later than `time_ns`. */
BTS_API bts_error* bts_times_sequence_at(const bts_times* times, uint64_t time_ns,
                                         uint64_t* sequence);
/* From record `first` to record `last`, which must not come before it. */
BTS_API bts_error* bts_times_spent(const bts_times* times, uint64_t first, uint64_t last,
                                   struct bts_time_spent* spent);
/* Those whose `sequence` is at least `first` and less than `end`, oldest first. */
BTS_API bts_error* bts_times_system_calls(const bts_times* times, uint64_t first, uint64_t end,
                                          bts_system_call_visitor* visit, void* context);

/* Names, stacks and diagnosis. Text comes from files that are not trusted, and may hold any bytes.
 */

/* Each may be NULL. The arrays end with NULL. */
struct bts_symbol_options {
  size_t size;
  const char* sysroot;
  const char* const* debug_directories;
  const char* const* binaries;
};

struct bts_source_frame {
  size_t size;
  const char* function; /* Any part may be missing: empty, or 0. */
  const char* file;
  uint64_t line;
};

/* An address with the code that it held. It lasts, with all it points to, as long as its resolver.
 */
struct bts_place {
  size_t size;
  uint64_t address;
  const char* module; /* The file's path; NULL if no code was there. */
  uint64_t file_offset;
  uint64_t load_bias;   /* `address` less the one that the linker assigned, if `has_load_bias`. */
  const char* function; /* Demangled, without parameters; NULL if it has no name. */
  const char* symbol;   /* As the linker knows it; likewise. */
  uint64_t function_offset;
  /* The innermost inlined function first. Ends with NULL, at once without debug information. */
  const struct bts_source_frame* const* source;
  bool has_load_bias;
  bool ambiguous; /* Other code may have been there instead. */
  unsigned : 16;
  unsigned : 32;
};

struct bts_clue {
  size_t size;
  const char* role;               /* An enumerator of bts::clue_role, such as "culprit". */
  const struct bts_place* at;     /* Either may be NULL. */
  const struct bts_place* target; /* What was called, or where a branch led. */
  uint64_t inline_depth;          /* Which of at->source is meant. */
  uint64_t sequence;              /* Of the record that shows it; UINT64_MAX if none does. */
};

/* The arrays end with NULL. */
struct bts_diagnosis {
  size_t size;
  const char* kind; /* An enumerator of bts::cause_kind, such as "null_call" or "none". */
  const struct bts_clue* const* clues;
  const struct bts_place* const* stack; /* Innermost first, without crash handlers and abort. */
  uint64_t address;                     /* That could not be used, if `has_address`. */
  int signal;
  bool has_address;
  bool is_crash;
  unsigned : 16;
};

typedef bool bts_place_visitor(const struct bts_place* place, void* context);

/* `options` may be NULL. The trace must outlive it; after a session has run on, make a new one. */
BTS_API bts_error* bts_resolver_create(const bts_trace* trace,
                                       const struct bts_symbol_options* options,
                                       bts_resolver** resolver);
BTS_API void bts_resolver_free(bts_resolver* resolver);
/* What `address` held for the thread's record or event with that sequence number. */
BTS_API bts_error* bts_resolver_locate(bts_resolver* resolver, uint32_t thread, uint64_t sequence,
                                       uint64_t address, const struct bts_place** place);
/*
 * Every place that a function's name, "FILE:LINE" or an address stands for in the code that the
 * thread has at the end of the trace. If none, BTS_ERROR_NOT_FOUND, whose remedy has similar names.
 */
BTS_API bts_error* bts_resolver_find(bts_resolver* resolver, uint32_t thread, const char* location,
                                     bts_place_visitor* visit, void* context);
/* The stack just before a record, innermost first; with UINT64_MAX, after the newest. */
BTS_API bts_error* bts_resolver_stack(bts_resolver* resolver, uint32_t thread, uint64_t sequence,
                                      bts_place_visitor* visit, void* context);
/* Why the thread ended or, if it has not, where it is. That lasts as long as the resolver. */
BTS_API bts_error* bts_resolver_diagnose(bts_resolver* resolver, uint32_t thread,
                                         const struct bts_diagnosis** diagnosis);
/* Files that are missing, changed or unreadable, a sentence each. Ask after resolving. */
BTS_API bts_error* bts_resolver_warnings(const bts_resolver* resolver, bts_text_visitor* visit,
                                         void* context);

/* Sessions */

enum bts_option_flag {
  BTS_SCHEDULE_RECORDS = 1,
  BTS_STOP_AT_CLONE = 2,
  BTS_STOP_AT_FORK = 4,
  BTS_STOP_AT_EXEC = 8,
  /* A launched program gets the default actions for SIGPIPE and SIGXFSZ, which many runtimes
     ignore. */
  BTS_RESTORE_SIGNALS = 16
};

enum bts_notice_level { BTS_NOTICE_INFORMATION, BTS_NOTICE_WARNING, BTS_NOTICE_FAILURE };

/* Zero asks for the default. Callbacks must not call the session. */
struct bts_options {
  size_t size;
  uint32_t source; /* enum bts_source */
  uint32_t flags;  /* enum bts_option_flag */
  uint64_t ring_records;
  uint64_t watermark;
  uint64_t code_cache_bytes;
  bts_writer* writer; /* Gets the whole run. Must outlive the session. */
  void* context;      /* For the callbacks. */
  void (*on_notice)(enum bts_notice_level level, const char* text, void* context);
  /* Runs in a launched child just before exec, where only async-signal-safe calls may be made. */
  void (*prepare_child)(void* context);
};

enum bts_stop_reason {
  BTS_STOP_NONE = -1, /* There is no stop for the caller. */
  BTS_STOP_SIGNAL,
  BTS_STOP_BREAKPOINT,
  BTS_STOP_WATCHPOINT,
  BTS_STOP_STEPPED,
  BTS_STOP_INTERRUPTED,
  BTS_STOP_CLONED,
  BTS_STOP_FORKED,
  BTS_STOP_VFORKED,
  BTS_STOP_VFORK_DONE,
  BTS_STOP_EXECUTED,
  BTS_STOP_EXITED
};

struct bts_stop {
  size_t size;
  int32_t reason; /* enum bts_stop_reason */
  uint32_t thread;
  pid_t pid;
  pid_t tid;
  int signal;
  pid_t child;
  uint64_t address;
  int wait_status;
  unsigned : 32;
};

struct bts_counters {
  size_t size;
  uint64_t written;
  uint64_t lost;
  uint64_t branches;
  uint64_t cpu_time_ns;
  uint64_t context_switches;
  uint64_t single_steps;
};

enum bts_watch_kind { BTS_WATCH_WRITE, BTS_WATCH_ACCESS };

/* Both arrays end with NULL. `environment` may be NULL for the caller's, `options` for defaults. */
BTS_API bts_error* bts_session_launch(const char* const* arguments, const char* const* environment,
                                      const struct bts_options* options, bts_session** session);
BTS_API bts_error* bts_session_attach(pid_t pid, const struct bts_options* options,
                                      bts_session** session);
/* Kills what was launched, and detaches from what was attached to. */
BTS_API void bts_session_free(bts_session* session);

BTS_API const bts_trace* bts_session_trace(const bts_session* session);
BTS_API pid_t bts_session_pid(const bts_session* session);
BTS_API enum bts_source bts_session_source(const bts_session* session);
BTS_API bool bts_session_finished(const bts_session* session);
BTS_API bool bts_session_owns(const bts_session* session, pid_t tid);
BTS_API bool bts_session_is_stopped(const bts_session* session, pid_t tid);

/* All but wait may give BTS_STOP_NONE. A signal handler interrupts wait_once, but not wait. */
BTS_API bts_error* bts_session_handle(bts_session* session, pid_t tid, int wait_status,
                                      struct bts_stop* stop);
BTS_API bts_error* bts_session_wait(bts_session* session, struct bts_stop* stop);
BTS_API bts_error* bts_session_wait_once(bts_session* session, struct bts_stop* stop);
BTS_API bts_error* bts_session_poll(bts_session* session, struct bts_stop* stop);
BTS_API bts_error* bts_session_descriptor(bts_session* session, int* descriptor);
BTS_API bts_error* bts_session_take_notifications(bts_session* session,
                                                  void (*notify)(uint32_t thread, bool ended,
                                                                 void* context),
                                                  void* context);

BTS_API bts_error* bts_session_resume(bts_session* session, pid_t tid, int signal);
BTS_API bts_error* bts_session_resume_all(bts_session* session);
BTS_API bts_error* bts_session_step(bts_session* session, pid_t tid, int signal);
BTS_API bts_error* bts_session_interrupt(bts_session* session, pid_t tid);
BTS_API bts_error* bts_session_drop_signal(bts_session* session, pid_t tid);
BTS_API bts_error* bts_session_detach(bts_session* session, pid_t pid); /* 0: from all. */
BTS_API bts_error* bts_session_kill(bts_session* session, pid_t pid);

BTS_API bts_error* bts_session_get_registers(bts_session* session, pid_t tid,
                                             struct user_regs_struct* registers);
BTS_API bts_error* bts_session_set_registers(bts_session* session, pid_t tid,
                                             const struct user_regs_struct* registers);
/* Copies as much as fits, and sets `size` to that of the whole. */
BTS_API bts_error* bts_session_get_vector_state(bts_session* session, pid_t tid, void* state,
                                                size_t capacity, size_t* size);
BTS_API bts_error* bts_session_set_vector_state(bts_session* session, pid_t tid, const void* state,
                                                size_t size);
/* `info` is a siginfo_t, which strict ISO C hides. */
BTS_API bts_error* bts_session_get_signal_info(bts_session* session, pid_t tid, void* info);
BTS_API bts_error* bts_session_set_signal_info(bts_session* session, pid_t tid, const void* info);
BTS_API bts_error* bts_session_read_memory(bts_session* session, pid_t tid, uint64_t address,
                                           void* data, size_t size, size_t* count);
BTS_API bts_error* bts_session_write_memory(bts_session* session, pid_t tid, uint64_t address,
                                            const void* data, size_t size);

BTS_API bts_error* bts_session_add_breakpoint(bts_session* session, pid_t tid, uint64_t address);
BTS_API bts_error* bts_session_remove_breakpoint(bts_session* session, pid_t tid, uint64_t address);
BTS_API bts_error* bts_session_add_watchpoint(bts_session* session, pid_t tid, uint64_t address,
                                              size_t size, uint32_t kind);
BTS_API bts_error* bts_session_remove_watchpoint(bts_session* session, pid_t tid, uint64_t address,
                                                 size_t size, uint32_t kind);

BTS_API bts_error* bts_session_mappings(const bts_session* session, pid_t tid,
                                        bts_mapping_visitor* visit, void* context);
/* BTS_ERROR_NOT_FOUND if no thread has or had this kernel id. */
BTS_API bts_error* bts_session_find_thread(const bts_session* session, pid_t tid, uint32_t* thread);
BTS_API bts_error* bts_session_counters(const bts_session* session, uint32_t thread,
                                        struct bts_counters* counters);
BTS_API bts_error* bts_session_checkpoint(bts_session* session);
BTS_API bts_error* bts_session_forget(bts_session* session, uint32_t thread);

/* Trace files */

enum bts_run_end { BTS_RUN_UNKNOWN, BTS_RUN_EXITED, BTS_RUN_DETACHED, BTS_RUN_SNAPSHOT };

struct bts_run {
  size_t size;
  const char* const* command;  /* Ends with NULL. A writer takes NULL for none. */
  const char* const* failures; /* Likewise. What the recorder could not trace. */
  uint32_t source;             /* enum bts_source */
  pid_t pid;
  uint32_t end; /* enum bts_run_end */
  int wait_status;
};

BTS_API bts_error* bts_file_open(const char* path, bts_file** file);
BTS_API void bts_file_free(bts_file* file);
BTS_API const bts_trace* bts_file_trace(const bts_file* file);
/* The strings last as long as the file. */
BTS_API bts_error* bts_file_run(const bts_file* file, struct bts_run* run);
/* What is damaged or missing, a sentence each. Chunks are checked as they are read: ask after. */
BTS_API bts_error* bts_file_damage(const bts_file* file, bts_text_visitor* visit, void* context);

BTS_API bts_error* bts_writer_create(const char* path, bts_writer** writer);
/* Leaves nothing behind, unless the writer was finished. */
BTS_API void bts_writer_free(bts_writer* writer);
/* Writes all that `trace` holds. Not for a writer that is a session's. */
BTS_API bts_error* bts_writer_save(bts_writer* writer, const bts_trace* trace);
BTS_API bts_error* bts_writer_describe(bts_writer* writer, const struct bts_run* run);
BTS_API bts_error* bts_writer_finish(bts_writer* writer);

#ifdef __cplusplus
}
#endif

#endif
