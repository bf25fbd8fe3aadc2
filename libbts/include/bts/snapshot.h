/* SPDX-License-Identifier: MIT */
/*
 * Lets a program ask `btstrace record` for a snapshot. There is nothing to link, and the file may
 * be copied into any project.
 *
 *   if (checksum != expected) bts_snapshot("bad checksum");
 *
 * The call is one `nop` instruction, and an ELF note tells a tracer where that is. So it does
 * nothing when the program is not being recorded, whatever else watches or confines it. The note
 * survives `strip`. With another processor or compiler the function is empty.
 */
#ifndef BTS_SNAPSHOT_H
#define BTS_SNAPSHOT_H

#define BTS_SNAPSHOT_NOTE_NAME "btstrace"
/* The note holds a signed 32-bit distance from itself to the `nop`, where rax is the reason. */
#define BTS_SNAPSHOT_NOTE_TYPE 0x70616e73

#if defined(__GNUC__) && defined(__ELF__) && (defined(__x86_64__) || defined(__i386__))

/*
 * `reason` goes into the snapshot, up to 256 bytes of it, and may be null. Returns when the
 * snapshot is written. It may be called from any thread and from a signal handler.
 */
static __inline__ __attribute__((__always_inline__)) void bts_snapshot(const char* reason) {
  /* The "?" has the linker drop the note together with a copy of an inline function. */
  __asm__ __volatile__(
      "990: nop\n"
      ".pushsection .note.btstrace, \"a?\", @note\n"
      ".balign 4\n"
      ".long 9, 4, 0x70616e73\n"
      ".asciz \"" BTS_SNAPSHOT_NOTE_NAME
      "\"\n"
      ".balign 4\n"
      ".long 990b - .\n"
      ".popsection"
      :
      : "a"(reason)
      : "memory");
}

#else

#define bts_snapshot(reason) ((void)(reason))

#endif
#endif
