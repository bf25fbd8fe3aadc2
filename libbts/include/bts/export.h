/* SPDX-License-Identifier: MIT */
#ifndef BTS_EXPORT_H
#define BTS_EXPORT_H

/* The library is built with hidden visibility: only what carries this mark is exported. */
#define BTS_API __attribute__((visibility("default")))
/* For a private class nested in an exported one, which would otherwise be exported with it. */
#define BTS_LOCAL __attribute__((visibility("hidden")))

#endif
