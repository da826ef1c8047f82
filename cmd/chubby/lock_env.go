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

// exportHold sets the variables that give a command its hold, and the same cell from any folder.
func exportHold(hold *client.Hold) error {
	cell := strings.TrimSpace(cmp.Or(cellFlags.cell, os.Getenv("CHUBBY_CELL")))
	if cellFlags.cell == "" && cellFlags.credentials != "" && local.IsAddress(cell) {
		cell = "" // the flag beat this socket, which would beat the flag's variable
	}
	if path, ok := strings.CutPrefix(cell, "unix:"); ok {
		cell = "unix:" + fromAnywhere(path)
	}
	credentials := cmp.Or(cellFlags.credentials, strings.TrimSpace(os.Getenv("CHUBBY_CREDENTIALS")))
	return errors.Join(
		export("CHUBBY_TOKEN", strconv.FormatUint(hold.Token(), 10)),
		export("CHUBBY_SEQUENCER", hold.Sequencer()),
		export("CHUBBY_CELL", cell),
		export("CHUBBY_CREDENTIALS", fromAnywhere(credentials)),
	)
}

func export(name, value string) error {
	if value == "" {
		return os.Unsetenv(name)
	}
	return os.Setenv(name, value)
}

// fromAnywhere makes a path absolute, unless it is empty or the current folder has no name.
func fromAnywhere(path string) string {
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
