package datadir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"chubby/daemon/config"
	"chubby/internal/fsutil"
	"chubby/internal/pki"
)

// KeepSecret saves what the service needs to make its own member: a copy of the secret, since its account may not
// read the original, the member's name, and the settings. It reports whether it has changed the secret or the
// settings. The folder may be in use.
func KeepSecret(dir string, secret *pki.Secret, settings config.Settings) (changed bool, err error) {
	if !Prepared(dir) {
		if err := checkVacant(dir); err != nil {
			return false, err
		}
	}
	f := &Folder{dir: dir}
	settings.SecretFile = config.Text(f.path(secretFile))
	if kept, _ := os.ReadFile(f.path(secretFile)); !bytes.Equal(kept, secret.Marshal()) {
		changed, err = true, fsutil.WriteFile(f.path(secretFile), secret.Marshal())
	}
	if err == nil && settings.Name != "" && settings.Name != f.KeptName() {
		err = fsutil.WriteFile(f.path(nameFile), []byte(settings.Name))
	}
	if err != nil {
		return false, explainAccess(err)
	}
	saved, _ := LoadSettings(dir) // a file that cannot be read differs
	return changed || !saved.Equal(settings), f.saveSettings(settings)
}

// KeptName returns the name that KeepSecret has saved, or "".
func (f *Folder) KeptName() string {
	name, _ := os.ReadFile(f.path(nameFile))
	return string(name)
}

// Path returns where the folder is.
func (f *Folder) Path() string { return f.dir }

// HasFormerData reports whether a folder has what a former member left for a restore.
func (f *Folder) HasFormerData() bool {
	entries, _ := os.ReadDir(f.dir)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), setAsideDir) }) {
		return true
	}
	return slices.ContainsFunc(RescuePlaces(f.dir), HasRescued)
}

// RescuePlaces returns the folders in whose RescueDir a replica may save its state: its own, and systemd's.
func RescuePlaces(dir string) []string {
	return append([]string{dir}, filepath.SplitList(os.Getenv("STATE_DIRECTORY"))...)
}

// HasRescued reports whether a state has been saved in one of the RescuePlaces.
func HasRescued(place string) bool {
	saved, _ := fs.Glob(os.DirFS(place), RescueDir+"/*.backup")
	return len(saved) > 0
}

// Vacate deletes the member, all at once.
func (f *Folder) Vacate() error {
	return errors.Join(fsutil.Rename(f.path(memberDir), f.path(stagingDir)), f.tidy())
}
