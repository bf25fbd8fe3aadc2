/* SPDX-License-Identifier: MIT */
/*
 * The requests of ptrace_bts(2), with or without the kernel module.
 *
 * Each function has the signature, the results and the errno of the one in glibc whose name follows
 * "bts_". A tracer uses these names for all its ptrace calls and all its waits, from its start, and
 * changes nothing else. Until a PTRACE_BTS_CONFIG, they go straight to the kernel.
 *
 * Without the module, a recorded thread often stops for the library, which serves it inside these
 * functions and never reports that. So it gets on only while the thread that traces it waits here,
 * or comes back here at each SIGCHLD. docs/ptrace.md lists what else differs.
 */
#ifndef BTS_PTRACE_H
#define BTS_PTRACE_H

#include <poll.h>
#include <ptrace_bts.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <sys/wait.h>

#include <bts/export.h>

#ifdef __cplusplus
extern "C" {
#endif

BTS_API long bts_ptrace(enum __ptrace_request request, ...) __THROW;

BTS_API pid_t bts_waitpid(pid_t pid, int* status, int options);
BTS_API pid_t bts_wait(int* status);
BTS_API pid_t bts_wait3(int* status, int options, struct rusage* usage);
BTS_API pid_t bts_wait4(pid_t pid, int* status, int options, struct rusage* usage);
#ifdef WEXITED /* As for waitid, strict ISO C lacks the types. */
BTS_API int bts_waitid(idtype_t type, id_t id, siginfo_t* info, int options);
#endif

/*
 * For a tracer that waits for descriptors: recorded threads get on meanwhile, and a descriptor from
 * PTRACE_BTS_OPEN is ready only when it has a notice.
 */
BTS_API int bts_poll(struct pollfd* descriptors, nfds_t count, int timeout_ms);

#ifdef __cplusplus
}

/* The BTS requests are not among glibc's enumerators, and C++ would ask for a cast. */
#define bts_ptrace(request, ...) bts_ptrace(static_cast<__ptrace_request>(request), ##__VA_ARGS__)
#endif

#endif
