package cell

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
)

// SnapshotFolder copies the member's data folder as it is at one instant, as a snapshot of its volume would.
// A running member is frozen meanwhile.
func (m *Member) SnapshotFolder() (dir string) {
	m.t.Helper()
	if m.Running() && !m.paused {
		m.Pause()
		defer m.Resume()
	}
	dir = filepath.Join(m.TempDir(), "snapshot")
	must(m.t, copyFolder(dir, m.Dir))
	return dir
}

// PutBack replaces the data folder of a stopped member with a snapshot.
func (m *Member) PutBack(snapshot string) {
	m.t.Helper()
	must(m.t, os.RemoveAll(m.Dir))
	must(m.t, copyFolder(m.Dir, snapshot))
}

// Clone returns a copy of the member on a host of its own, to be started with the returned flags. There the
// member's last address leads to the copy itself, so only the other members can tell that there are two.
// The copy is not among the cell's Members.
func (m *Member) Clone() (twin *Member, flags []string) {
	m.t.Helper()
	twin = m.cell.NewMember(m.Name)
	m.cell.Members = m.cell.Members[:len(m.cell.Members)-1]
	must(m.t, os.Rename(m.SnapshotFolder(), twin.Dir))
	book := filepath.Join(twin.Dir, "member", "addresses.json")
	text, err := os.ReadFile(book)
	must(m.t, err)
	must(m.t, os.WriteFile(book, bytes.ReplaceAll(text, []byte(m.Address), []byte(twin.Address)), 0o600))
	return twin, []string{"--listen", twin.Listen, "--advertise", twin.Address}
}

// copyFolder leaves out the socket, and keeps the folder private.
func copyFolder(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o700)
		case !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(filepath.Join(from, path))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, path), data, 0o600)
	})
}
