// SPDX-License-Identifier: MIT
// Calls into the native library that its argument names.
public class Extension {
  static native void run();

  public static void main(String[] arguments) {
    System.load(arguments[0]);
    run();
  }
}
