// Package checkout builds the library and the command, and programs that use them, for tests on Linux.
package checkout
