package datadir

import (
	"fmt"
	"os"
	"path/filepath"

	"chubby/internal/wire"
	"chubby/raftstore"
)

// Peek returns the member in a data folder without taking the folder, or tidying it. It is only for reading.
func Peek(dir string) (MemberDir, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return "", explainAccess(err)
	}
	if !exists(filepath.Join(dir, memberDir)) {
		return "", wire.Errorf(wire.Code_NOT_FOUND, "%s holds no member; give the folder that `chubby serve --data` is given", dir)
	}
	return MemberDir(filepath.Join(dir, memberDir)), nil
}

// ReadStore is OpenStore for reading only.
func (d MemberDir) ReadStore(memberID string) (*raftstore.Store, error) {
	store, err := raftstore.OpenReadOnly(d.path(storeDir))
	if err == nil && string(store.Identity()) != memberID {
		store.Close()
		return nil, fmt.Errorf("%s is damaged: its Raft data is another member's", d)
	}
	return store, err
}
