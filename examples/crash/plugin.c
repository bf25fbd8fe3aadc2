/* SPDX-License-Identifier: MIT */
/* A plugin that asks to be told of events, and does not withdraw when it is unloaded. */
static int events_seen;

static void on_event(int number) {
  events_seen += number;
}

void plugin_start(void (*subscribe)(void (*)(int))) {
  subscribe(on_event);
}
