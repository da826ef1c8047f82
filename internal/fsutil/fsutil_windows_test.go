package fsutil

import (
	"io/fs"
	"testing"

	"golang.org/x/sys/windows"
)

func TestAnExhaustedQuotaIsAFullDisk(t *testing.T) {
	for errno, want := range map[windows.Errno]bool{windows.ERROR_DISK_QUOTA_EXCEEDED: true, windows.ERROR_DISK_FULL: true, windows.ERROR_ACCESS_DENIED: false} {
		if IsDiskFull(&fs.PathError{Op: "write", Path: "journal", Err: errno}) != want {
			t.Errorf("%v: want %v", errno, want)
		}
	}
}
