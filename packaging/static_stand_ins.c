/* SPDX-License-Identifier: MIT */
/* What a statically linked btstrace has in place of the parts of glibc that exist only shared. */
#include <nss.h>
#include <stddef.h>
#include <thread_db.h>

/* A library of the machine, such as libdebuginfod, would bring in a C library other than ours. */
void* __wrap_dlopen(const char* name, int flags) {
  (void)name, (void)flags;
  return NULL;
}

/* So would the name services that /etc/nsswitch.conf may list. These ones are built in. */
__attribute__((constructor)) static void use_built_in_name_services(void) {
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
  __nss_configure_lookup("hosts", "files dns");
}

/* Without libthread_db, the GDB stub finds no thread-local variables. */

const char** td_symbol_list(void) {
  static const char* none[] = {NULL};
  return none;
}

td_err_e td_ta_new(struct ps_prochandle* process, td_thragent_t** agent) {
  (void)process, (void)agent;
  return TD_NOLIBTHREAD;
}

td_err_e td_ta_map_lwp2thr(const td_thragent_t* agent, lwpid_t tid, td_thrhandle_t* thread) {
  (void)agent, (void)tid, (void)thread;
  return TD_NOLIBTHREAD;
}

td_err_e td_ta_delete(td_thragent_t* agent) {
  (void)agent;
  return TD_NOLIBTHREAD;
}

td_err_e td_thr_tlsbase(const td_thrhandle_t* thread, unsigned long module, psaddr_t* base) {
  (void)thread, (void)module, (void)base;
  return TD_NOLIBTHREAD;
}

td_err_e td_thr_tls_get_addr(const td_thrhandle_t* thread, psaddr_t map, size_t offset,
                             psaddr_t* address) {
  (void)thread, (void)map, (void)offset, (void)address;
  return TD_NOLIBTHREAD;
}
