package main

import "chubby/internal/logqueue"

// reportBriefly reports the error that a member ended with, and returns only its exit status. If
// standard error is a pipe that nobody reads, the process must still end, or no supervisor restarts it.
func reportBriefly(err error) error {
	if err == nil {
		return nil
	}
	logqueue.Briefly(func() { report(err) })
	return exitStatus(exitCode(err))
}
