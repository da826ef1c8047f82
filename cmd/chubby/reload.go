package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"chubby/daemon/config"
	"chubby/daemon/datadir"
)

// catchHangUps keeps SIGHUP from ending the process, from now on. Windows has no such signal.
func catchHangUps() <-chan os.Signal {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return hangUps
}

// reloadAt reads the settings again at each request. That is done here, so that a disk which hangs cannot keep the
// member from stopping.
func reloadAt[Request any](ctx context.Context, requests <-chan Request, dir string, read func() (config.Settings, error)) <-chan config.Reload {
	reloads := make(chan config.Reload)
	go func() {
		for {
			select {
			case <-requests:
			case <-ctx.Done():
				return
			}
			settings, err := read()
			select {
			case reloads <- config.Reload{Settings: settings, Masked: maskedKeys(dir, settings), Err: err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return reloads
}

// maskedKeys returns the settings that the file gives another value than they have.
func maskedKeys(dir string, settings config.Settings) []string {
	text, _ := os.ReadFile(filepath.Join(dir, datadir.SettingsFile)) // these errors are those of the settings too
	file, _ := settings.Overlaid(datadir.SettingsFile, text)
	return file.Differing(settings)
}
