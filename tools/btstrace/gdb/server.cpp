// SPDX-License-Identifier: MIT
#include "server.hpp"

#include <sys/signalfd.h>

#include <cerrno>

#include <fmt/core.h>

#include "messages.hpp"
#include "stub/stub.hpp"

namespace bts::gdb {

result<server> server::create() {
  sigset_t handled;
  sigset_t original;
  sigemptyset(&handled);
  for (const int signal :
       {SIGCHLD, SIGPIPE, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU})
    sigaddset(&handled, signal);
  sigprocmask(SIG_BLOCK, &handled, &original);
  // If it was inherited as ignored, the kernel would not send it for a stop.
  std::signal(SIGCHLD, SIG_DFL);
  unique_fd signals(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return tool::system_failure("watch for signals", errno);
  return server(std::move(signals), original);
}

void server::take_signals() {
  signalfd_siginfo received[8];
  const ssize_t size = read(signals_.get(), received, sizeof received);
  for (const auto& info : std::span(received, size < 0 ? 0 : size / sizeof *received)) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const bool is_for_gdb = on_key && (signal == SIGINT || signal == SIGQUIT);
    if (is_for_gdb) on_key(signal);
    if (signal == SIGCHLD || signal == SIGPIPE || is_for_gdb) continue;
    ending_signal_ = signal;
    finished_ = true;
  }
}

bool server::wait_for(execution& control, pollfd other, bool may_block) {
  pollfd watched[] = {{.fd = signals_.get(), .events = POLLIN}, other};
  poll(watched, std::size(watched), may_block && !has_statuses_ ? -1 : 0);
  if (watched[0].revents != 0) take_signals();
  has_statuses_ = control.collect();
  finished_ |= should_finish();
  return watched[1].revents != 0;
}

void server::respond(execution& control, connection& link, stub& answerer, const frame& received) {
  const bool acknowledges = answerer.acknowledges();
  std::optional<std::string> payload;
  switch (received.kind) {
    case frame::type::interrupt:
      return control.interrupt();
    case frame::type::resend:
      return link.send(acknowledges ? last_packet_ : "");
    case frame::type::bad_checksum:
      if (acknowledges) return link.send("-");
      payload = error_reply("bad checksum");
      break;
    case frame::type::oversized:
      if (acknowledges) link.send("+");
      payload = error_reply(fmt::format("the packet is longer than {} bytes", max_packet_size));
      break;
    case frame::type::packet:
      if (acknowledges) link.send("+");
      payload = answerer.answer(received.payload);
      link.send(answerer.take_console_output());
      break;
  }
  last_packet_ = payload ? frame_packet(*payload) : "";
  link.send(last_packet_);
}

bool server::converse(inferior& target, connection& link) {
  execution& control = target.control();
  stub answerer(target);
  while (!finished_ && !link.is_closed()) {
    if (wait_for(control, link.wanted(), !link.has_frame())) link.transfer();
    if (link.has_frame()) respond(control, link, answerer, link.take_frame());
    if (const auto news = answerer.take_stop()) {
      if (news->starts_with('$')) last_packet_ = *news;
      link.send(*news);
    }
    finished_ |= answerer.was_told_to_exit();
  }
  control.disconnect();
  last_packet_.clear();
  return answerer.is_extended();
}

int server::serve(inferior& target, connection only) {
  converse(target, only);
  return ending_signal_;
}

int server::serve(inferior& target, listener waiting, terms wanted) {
  while (!finished_) {
    if (!wait_for(target.control(), {.fd = waiting.descriptor(), .events = POLLIN}, true)) continue;
    auto socket = waiting.accept();
    if (!socket) {
      tool::warn(socket.error().text());
      continue;
    }
    connection link(*std::move(socket));
    if (wanted.once) {
      waiting.close();
      return serve(target, std::move(link));
    }
    const bool was_extended = converse(target, link);
    finished_ |=
        target.control().processes().empty() && !was_extended && !wanted.outlives_processes;
  }
  return ending_signal_;
}

}  // namespace bts::gdb
