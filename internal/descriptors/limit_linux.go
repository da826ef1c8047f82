package descriptors

import "syscall"

// OpenFileLimit is the hard limit, to which Go raises the soft one when the process starts.
func OpenFileLimit() int {
	limit := syscall.Rlimit{Cur: 1024} // the usual one, should the system not tell
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<30))
}
