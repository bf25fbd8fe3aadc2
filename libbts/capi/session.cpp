// SPDX-License-Identifier: MIT
// Sessions for C: starting, waiting and running.
#include "capi/session.hpp"

#include <csignal>

namespace bts::capi {
namespace {

constexpr std::uint32_t known_flags = BTS_SCHEDULE_RECORDS | BTS_STOP_AT_CLONE | BTS_STOP_AT_FORK |
                                      BTS_STOP_AT_EXEC | BTS_RESTORE_SIGNALS;

result<bts_options> read_options(const bts_options* options) {
  if (!options) return bts_options{};
  return copy_in(options);
}

result<session_options> to_session_options(const bts_options& given) {
  if (given.flags & ~known_flags)
    return make_error(error_code::unsupported,
                      "this libbts doesn't know the flags " + hex(given.flags & ~known_flags));
  session_options options;
  options.source = BTS_TRY(to_source(given.source));
  options.schedule_records = given.flags & BTS_SCHEDULE_RECORDS;
  options.stop_at_clone = given.flags & BTS_STOP_AT_CLONE;
  options.stop_at_fork = given.flags & BTS_STOP_AT_FORK;
  options.stop_at_exec = given.flags & BTS_STOP_AT_EXEC;
  options.watermark = given.watermark;
  if (given.ring_records) options.ring_records = given.ring_records;
  if (given.code_cache_bytes) options.code_cache_bytes = given.code_cache_bytes;
  if (given.writer) options.sink = &given.writer->value;
  if (given.on_notice)
    options.on_notice = [given](const notice& said) {
      given.on_notice(static_cast<bts_notice_level>(said.severity), said.text.c_str(),
                      given.context);
    };
  return options;
}

// The struct is checked before the wait, since a stop that could not be told would be lost.
template <typename Wait>
bts_error* report_stop(bts_stop* out, Wait wait) {
  return guarded([&]() -> status {
    BTS_TRY(copy_out(bts_stop{.reason = BTS_STOP_NONE}, out));
    const std::optional<stop> found = BTS_TRY(wait());
    if (!found) return {};
    return copy_out(bts_stop{.reason = static_cast<std::int32_t>(found->reason),
                             .thread = static_cast<std::uint32_t>(found->thread),
                             .pid = found->pid,
                             .tid = found->tid,
                             .signal = found->signal,
                             .child = found->child,
                             .address = found->address,
                             .wait_status = found->wait_status},
                    out);
  });
}

}  // namespace
}  // namespace bts::capi

using namespace bts::capi;

const char* bts_source_name(uint32_t source) {
  // The names are string literals, so each ends with a NUL.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  return source > BTS_SOURCE_STEP ? nullptr : name(static_cast<bts::source_kind>(source)).data();
}

bts_error* bts_source_probe(uint32_t source) {
  return guarded([&]() -> status { return probe(BTS_TRY(to_source(source))); });
}

bts_error* bts_session_launch(const char* const* arguments, const char* const* environment,
                              const bts_options* options, bts_session** session) {
  *session = nullptr;
  return guarded([&]() -> status {
    const bts_options given = BTS_TRY(read_options(options));
    const auto settings = BTS_TRY(to_session_options(given));
    bts::command program{.arguments = to_strings(arguments)};
    if (environment) program.environment = to_strings(environment);
    program.prepare_child = [&] {
      if (given.flags & BTS_RESTORE_SIGNALS)
        for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_DFL);
      if (given.prepare_child) given.prepare_child(given.context);
    };
    auto launched = BTS_TRY(bts::session::launch(program, settings));
    *session = new bts_session{std::move(launched)};
    return {};
  });
}

bts_error* bts_session_attach(pid_t pid, const bts_options* options, bts_session** session) {
  *session = nullptr;
  return guarded([&]() -> status {
    const bts_options given = BTS_TRY(read_options(options));
    const auto settings = BTS_TRY(to_session_options(given));
    auto attached = BTS_TRY(bts::session::attach(pid, settings));
    *session = new bts_session{std::move(attached)};
    return {};
  });
}

void bts_session_free(bts_session* session) {
  delete session;
}

const bts_trace* bts_session_trace(const bts_session* session) {
  return &session->trace;
}

pid_t bts_session_pid(const bts_session* session) {
  return session->value.pid();
}

bts_source bts_session_source(const bts_session* session) {
  return static_cast<bts_source>(session->value.source());
}

bool bts_session_finished(const bts_session* session) {
  return session->value.finished();
}

bool bts_session_owns(const bts_session* session, pid_t tid) {
  // It reads /proc for a thread that is new. Without the memory for that, calling the thread the
  // session's leads to bts_session_handle, which can report the failure.
  bool owned = true;
  bts_error_free(guarded([&]() -> status {
    owned = session->value.owns(tid);
    return {};
  }));
  return owned;
}

bool bts_session_is_stopped(const bts_session* session, pid_t tid) {
  return session->value.is_stopped(tid);
}

bts_error* bts_session_handle(bts_session* session, pid_t tid, int wait_status, bts_stop* stop) {
  return report_stop(stop, [&] { return session->value.handle(tid, wait_status); });
}

bts_error* bts_session_wait(bts_session* session, bts_stop* stop) {
  return report_stop(stop, [&] { return session->value.wait(); });
}

bts_error* bts_session_wait_once(bts_session* session, bts_stop* stop) {
  return report_stop(stop, [&] { return session->value.wait_once(); });
}

bts_error* bts_session_poll(bts_session* session, bts_stop* stop) {
  return report_stop(stop, [&] { return session->value.poll(); });
}

bts_error* bts_session_descriptor(bts_session* session, int* descriptor) {
  return guarded([&]() -> status {
    *descriptor = BTS_TRY(session->value.descriptor());
    return {};
  });
}

bts_error* bts_session_take_notifications(bts_session* session,
                                          void (*notify)(uint32_t, bool, void*), void* context) {
  return guarded([&]() -> status {
    for (const bts::notification& news : session->value.take_notifications())
      notify(static_cast<uint32_t>(news.thread), news.ended, context);
    return {};
  });
}

bts_error* bts_session_resume(bts_session* session, pid_t tid, int signal) {
  return guarded([&] { return session->value.resume(tid, signal); });
}

bts_error* bts_session_resume_all(bts_session* session) {
  return guarded([&] { return session->value.resume_all(); });
}

bts_error* bts_session_step(bts_session* session, pid_t tid, int signal) {
  return guarded([&] { return session->value.step(tid, signal); });
}

bts_error* bts_session_interrupt(bts_session* session, pid_t tid) {
  return guarded([&] { return session->value.interrupt(tid); });
}

bts_error* bts_session_drop_signal(bts_session* session, pid_t tid) {
  return guarded([&] { return session->value.drop_signal(tid); });
}

bts_error* bts_session_detach(bts_session* session, pid_t pid) {
  return guarded([&] { return pid == 0 ? session->value.detach() : session->value.detach(pid); });
}

bts_error* bts_session_kill(bts_session* session, pid_t pid) {
  return guarded([&] { return session->value.kill(pid); });
}

bts_error* bts_session_checkpoint(bts_session* session) {
  return guarded([&]() -> status {
    session->value.checkpoint();
    return {};
  });
}

bts_error* bts_session_forget(bts_session* session, uint32_t thread) {
  return guarded([&]() -> status {
    session->value.forget(bts::thread_id{thread});
    return {};
  });
}
