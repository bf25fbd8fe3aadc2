/* SPDX-License-Identifier: GPL-2.0 */
/* Hooks on signal delivery and the end of tracing. They exist only while some thread is traced. */
#ifndef BTS_WATCH_H
#define BTS_WATCH_H

/* Each tracee holds one reference. All three may sleep. */
int bts_watch_get(void);
void bts_watch_put(void);
void bts_watch_exit(void);

#endif /* BTS_WATCH_H */
