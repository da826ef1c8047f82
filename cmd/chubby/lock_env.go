package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"chubby/client"
	"chubby/internal/local"
)

// exportHold sets the variables that give a command its hold and its cell.
func exportHold(hold *client.Hold) error {
	return errors.Join(export("CHUBBY_TOKEN", strconv.FormatUint(hold.Token(), 10)), export("CHUBBY_SEQUENCER", hold.Sequencer()), exportCell())
}

// exportCell sets the variables that lead a child to the same cell, even if it changes its folder.
func exportCell() error {
	cell := strings.TrimSpace(cmp.Or(cellFlags.cell, os.Getenv("CHUBBY_CELL")))
	if cellFlags.cell == "" && cellFlags.credentials != "" && local.IsAddress(cell) {
		// Here --credentials won over the socket in CHUBBY_CELL. The command gets the credentials as a
		// variable, over which that socket would win, so it must not see the socket.
		cell = ""
	}
	if path, ok := strings.CutPrefix(cell, "unix:"); ok {
		cell = "unix:" + absolutePath(path)
	}
	credentials := cmp.Or(cellFlags.credentials, strings.TrimSpace(os.Getenv("CHUBBY_CREDENTIALS")))
	return errors.Join(export("CHUBBY_CELL", cell), export("CHUBBY_CREDENTIALS", absolutePath(credentials)))
}

func export(name, value string) error {
	if value == "" {
		return os.Unsetenv(name)
	}
	return os.Setenv(name, value)
}

// absolutePath makes a path absolute, unless it is empty or the current folder has no name.
func absolutePath(path string) string {
	folder, err := os.Getwd()
	if path == "" || filepath.IsAbs(path) || err != nil {
		return path
	}
	if runtime.GOOS == "windows" {
		absolute, _ := filepath.Abs(path)
		return cmp.Or(absolute, path)
	}
	return strings.TrimSuffix(folder, "/") + "/" + path // not cleaned: .. may follow a symbolic link
}
