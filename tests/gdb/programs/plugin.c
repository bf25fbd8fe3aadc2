// SPDX-License-Identifier: MIT
__thread int plugin_calls = 40;

int plugin_entry(int value) {
  plugin_calls += 2;
  return value + plugin_calls;
}
