package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"chubby/daemon/config"
	"chubby/internal/fsutil"
)

// SettingsFile is the name of the settings in a data folder.
const SettingsFile = "chubby.toml"

// LoadSettings reads a data folder's settings. What the file does not say has its default. The folder may be in use.
func LoadSettings(dir string) (config.Settings, error) {
	path := filepath.Join(dir, SettingsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return config.Default(), nil
	} else if err != nil {
		return config.Default(), explainAccess(err)
	}
	return config.Parse(path, text)
}

// saveSettings keeps a file that says the same already, and with it the operator's comments.
func (f *Folder) saveSettings(settings config.Settings) error {
	if saved, err := LoadSettings(f.dir); err == nil && exists(f.path(SettingsFile)) && saved.Equal(settings) {
		return nil
	}
	text, err := settings.Marshal()
	if err != nil {
		return err
	}
	return fsutil.WriteFile(f.path(SettingsFile), text)
}
