package raftstore

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"chubby/tests/failcall"
)

func TestSystemErrorsInsideBboltKeepTheirNumbers(t *testing.T) {
	for name, c := range map[string]struct {
		call  uint32
		errno unix.Errno
	}{
		"growing the file":  {unix.SYS_FTRUNCATE, unix.ENOSPC},
		"growing, by quota": {unix.SYS_FTRUNCATE, unix.EDQUOT},
		"syncing its size":  {unix.SYS_FSYNC, unix.ENOSPC},
		"mapping it":        {unix.SYS_MADVISE, unix.EAGAIN},
	} {
		t.Run(name, func(t *testing.T) {
			s, source := newStore(t, defaultConfig())
			m := model{}.grow(t, s, 10, 100<<10)
			dir := t.TempDir() // as after a crash: opening must move a megabyte into the database
			must(t, os.CopyFS(dir, os.DirFS(source)))
			var err error
			failcall.During(t, c.call, failcall.AnyArgument, c.errno, func() { _, err = Open(dir) })
			if !errors.Is(err, c.errno) || errors.Is(err, ErrDamaged) {
				t.Fatalf("got %v, want %v and no damage", err, c.errno)
			}
			if c.call != unix.SYS_MADVISE { // after that, bbolt keeps the file mapped and locked
				must(t, m.compare(openStore(t, dir, defaultConfig())))
			}
		})
	}
}
