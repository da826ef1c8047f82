// Package failcall makes a system call fail for real, for tests.
package failcall
