package main

import (
	"errors"

	"golang.org/x/sys/windows"
)

// isBrokenPipe covers a pipe whose reader is closing it, has closed it, or has disconnected it.
func isBrokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}
