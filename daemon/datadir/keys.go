package datadir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"chubby/internal/fsutil"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// WithKeyring returns the same member with other keys.
func (id Identity) WithKeyring(keyring *pki.Keyring, key pki.Key) (Identity, error) {
	credentials, signers, err := keyring.Open(key, id.Credentials.Addresses)
	if err != nil {
		return Identity{}, err
	}
	if credentials.Identity != id.Self() {
		return Identity{}, errors.New("the keyring is another member's")
	}
	id.Credentials, id.GossipKey, id.Keyring, id.signers = credentials, keyring.GossipKeys[0], keyring, signers
	if signers != nil {
		id.Authority = signers[keyring.Current]
	}
	return id, nil
}

// Signers returns all the authorities whose keys the member has.
func (id Identity) Signers() []*pki.Authority {
	if id.Keyring == nil && id.Authority != nil {
		return []*pki.Authority{id.Authority}
	}
	return id.signers
}

// GossipKeys returns the key that the member sends under, followed by any other that it takes.
func (id Identity) GossipKeys() [][]byte {
	if id.Keyring == nil {
		return [][]byte{id.GossipKey}
	}
	return id.Keyring.GossipKeys
}

// SaveKeys replaces the member's keys, all at once.
func (d MemberDir) SaveKeys(id Identity) error {
	editing.Lock()
	defer editing.Unlock()
	stored, err := d.readIdentity()
	if err != nil {
		return err
	}
	if stored.JoinedUnder == nil {
		old, err := pki.ParseCredentials([]byte(stored.Credentials))
		if err != nil {
			return err
		}
		stored.JoinedUnder = new(old.Fingerprint())
	}
	stored.setKeys(id)
	return d.writeIdentity(stored)
}

// RemovedError is why a member that has been removed does not run.
func RemovedError(former pki.Identity) error {
	return wire.Errorf(wire.Code_PERMISSION_DENIED,
		"the member %q was removed from its cell; to bring this host back, empty its data folder and join with a new invitation, or by the secret", former.Name)
}

// Removed returns who the member was, if EraseKeys has been called.
func (d MemberDir) Removed() (former pki.Identity, removed bool) {
	text, err := os.ReadFile(d.path(removedFile))
	return former, err == nil && json.Unmarshal(text, &former) == nil
}

// Self returns who the member is, or was until it was removed.
func (d MemberDir) Self() (pki.Identity, error) {
	if former, removed := d.Removed(); removed {
		return former, nil
	}
	id, err := d.LoadIdentity()
	if err != nil {
		return pki.Identity{}, err
	}
	return id.Self(), nil
}

// EraseKeys is for a member that has been removed from its cell. It leaves a replica's data, for `chubby recover`.
// It also leaves a note, without which a host that has the secret would at once join again.
func (f *Folder) EraseKeys(self pki.Identity) error {
	note, _ := json.Marshal(self) // plain fields cannot fail
	if err := fsutil.WriteFile(f.Member().path(removedFile), note); err != nil {
		return err
	}
	return f.finishErasing()
}

func (f *Folder) finishErasing() (err error) {
	if _, removed := f.Member().Removed(); !removed {
		return nil
	}
	for _, path := range []string{f.Member().path(identityFile), f.path(secretFile)} {
		err = errors.Join(err, erase(path), erase(path+fsutil.TempSuffix))
	}
	return errors.Join(err, fsutil.SyncDir(string(f.Member())), fsutil.SyncDir(f.dir))
}

// erase overwrites a file before it deletes it. An SSD or a copy-on-write file system may keep the old bytes all the same.
func erase(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || !info.Mode().IsRegular() { // what a link leads to is the operator's
		return err
	}
	if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil { // a file that is read-only can still be deleted
		_, err = file.Write(make([]byte, info.Size()))
		if err := errors.Join(err, fsutil.SyncAndClose(file)); err != nil {
			return err
		}
	}
	return os.Remove(path)
}
