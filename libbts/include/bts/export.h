/* SPDX-License-Identifier: MIT */
#ifndef BTS_EXPORT_H
#define BTS_EXPORT_H

/* The library is built with hidden visibility: only what carries this mark is exported. */
#define BTS_API __attribute__((visibility("default")))

#endif
