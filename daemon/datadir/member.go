package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"chubby/internal/fsutil"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
	"chubby/raftstore"
)

// What a MemberDir holds.
const (
	identityFile  = "identity.json"
	addressesFile = "addresses.json" // gossip's
	storeDir      = "raft"           // a replica's
	removedFile   = "removed"        // in place of the identity, once the member has left its cell
	copiedFile    = "copied"         // once the folder has been found to be a copy
)

// MemberDir is the path of the folder, within a data folder, that makes a daemon who it is.
type MemberDir string

func (d MemberDir) path(name string) string { return filepath.Join(string(d), name) }

// Identity is who a member is, and its secrets. Only its keys ever change, when the cell rotates them.
type Identity struct {
	Credentials   *pki.Credentials // its addresses show which network the cell is on
	Authority     *pki.Authority   // nil on an agent
	GossipKey     []byte
	FirstContacts []membership.Member // the replicas at the time of joining; none for a founder
	FolderVersion uint32              // only for Create: for a replica, the cell's version at that time

	Keyring *pki.Keyring     // nil until the cell first rotates its keys
	signers []*pki.Authority // of the keyring's grants
}

// Self returns what the member's certificate says of it.
func (id Identity) Self() pki.Identity { return id.Credentials.Identity }

// storedIdentity is the format of the identity file.
type storedIdentity struct {
	Version     uint32              `json:"version"` // of the folder as a whole: see RaiseVersion
	Member      string              `json:"member"`  // for people
	Credentials string              `json:"credentials"`
	Authority   string              `json:"authority,omitempty"`
	GossipKey   []byte              `json:"gossip_key"`
	Replicas    []membership.Member `json:"replicas,omitempty"`
	Keyring     *pki.Keyring        `json:"keyring,omitempty"`      // the three fields above are then its current ones
	JoinedUnder *pki.Fingerprint    `json:"joined_under,omitempty"` // the authority that the member had first, if it has another now
	Checksum    uint32              `json:"checksum"`
}

func (s storedIdentity) sum() uint32 {
	var keyring []byte
	if s.Keyring != nil {
		keyring, _ = json.Marshal(s.Keyring) // plain fields cannot fail
	}
	return crc32.ChecksumIEEE(slices.Concat([]byte(s.Credentials+s.Authority), s.GossipKey, keyring))
}

func (s *storedIdentity) setKeys(id Identity) {
	s.Credentials, s.GossipKey, s.Keyring = string(id.Credentials.Marshal()), id.GossipKey, id.Keyring
	if id.Authority != nil {
		s.Authority = string(id.Authority.Marshal())
	}
	if id.Keyring != nil {
		s.Version = max(s.Version, wire.CellVersion2)
	}
	s.Checksum = s.sum()
}

// editing is held while an identity file is read and written back.
var editing sync.Mutex

func (d MemberDir) readIdentity() (stored storedIdentity, err error) {
	text, err := os.ReadFile(d.path(identityFile))
	err = cmp.Or(err, json.Unmarshal(text, &stored))
	return stored, err
}

func (d MemberDir) writeIdentity(stored storedIdentity) error {
	text, _ := json.MarshalIndent(stored, "", "  ") // plain fields cannot fail
	return fsutil.WriteFile(d.path(identityFile), text)
}

// Create writes a new member's identity, and gives a replica an empty store.
func (d MemberDir) Create(id Identity) error {
	stored := storedIdentity{Version: max(id.FolderVersion, wire.CellVersion1), Member: id.Self().Name, Replicas: id.FirstContacts}
	if id.Authority != nil {
		if err := raftstore.Create(d.path(storeDir), []byte(id.Self().ID)); err != nil {
			return err
		}
	}
	stored.setKeys(id)
	return d.writeIdentity(stored)
}

// LoadIdentity refuses a folder that is damaged, or whose version is newer than this build's.
func (d MemberDir) LoadIdentity() (Identity, error) {
	if former, removed := d.Removed(); removed {
		return Identity{}, RemovedError(former)
	}
	path := d.path(identityFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Identity{}, explainAccess(err)
	}
	var stored storedIdentity
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if stored.Version > wire.NewestCellVersion {
		return Identity{}, fmt.Errorf("%s has format %d, and this Chubby reads up to %d; upgrade it", path, stored.Version, wire.NewestCellVersion)
	}
	if err == nil && stored.Checksum != stored.sum() {
		err = errors.New("its checksum is wrong")
	}
	id := Identity{GossipKey: stored.GossipKey, FirstContacts: stored.Replicas}
	if err == nil {
		id.Credentials, err = pki.ParseCredentials([]byte(stored.Credentials))
	}
	if err == nil && id.Self().Role == pki.RoleReplica {
		id.Authority, err = pki.ParseAuthority([]byte(stored.Authority))
	}
	if err == nil && stored.Keyring != nil {
		id, err = id.WithKeyring(stored.Keyring, id.Credentials.Key())
	}
	if err != nil {
		return Identity{}, fmt.Errorf("%s is damaged (%w); %s", path, err, RejoinAdvice)
	}
	return id, nil
}

// RaiseVersion notes that the store has entries of a cell version, so that an older build refuses the folder.
func (d MemberDir) RaiseVersion(version uint32) error {
	editing.Lock()
	defer editing.Unlock()
	stored, err := d.readIdentity()
	if err != nil || stored.Version >= version {
		return err
	}
	stored.Version = version
	return d.writeIdentity(stored)
}

// OpenStore never makes a store. A replica that has lost its own has forgotten its votes and the entries
// that it acknowledged, so it must not take part again under its old ID.
func (d MemberDir) OpenStore(memberID string) (*raftstore.Store, error) {
	store, err := raftstore.Open(d.path(storeDir))
	if errors.Is(err, raftstore.ErrNoStore) {
		return nil, lostError{fmt.Errorf("%s is damaged: its Raft data is missing; %s", d, RejoinAdvice)}
	}
	if err != nil {
		return nil, err
	}
	if string(store.Identity()) != memberID {
		store.Close()
		return nil, lostError{fmt.Errorf("%s is damaged: its Raft data is another member's; %s", d, RejoinAdvice)}
	}
	return store, nil
}

// AddressesFile is where gossip keeps the members that it knows.
func (d MemberDir) AddressesFile() string { return d.path(addressesFile) }

// ReplicaAddresses returns where this member last knew the replicas to be. A damaged member knows fewer.
func (d MemberDir) ReplicaAddresses() (addresses []string) {
	id, _ := d.LoadIdentity()
	for _, m := range slices.Concat(membership.Known(d.AddressesFile()), id.FirstContacts) {
		if m.Role == pki.RoleReplica {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// MarkAsCopy records for good that this folder is a copy, with a description of the original.
func (d MemberDir) MarkAsCopy(original string) error {
	return fsutil.WriteFile(d.path(copiedFile), []byte(original))
}

// CopyOf returns what MarkAsCopy recorded.
func (d MemberDir) CopyOf() (original string, isCopy bool) {
	text, err := os.ReadFile(d.path(copiedFile))
	return string(text), err == nil
}

// Info says who a member is, without its secrets.
type Info struct {
	pki.Identity
	Fingerprint pki.Fingerprint // of the cell's authority when the member was made
}

// Inspect returns who the member in a data folder is. The folder may be in use.
func Inspect(dir string) (Info, error) {
	d := MemberDir(filepath.Join(dir, memberDir))
	id, err := d.LoadIdentity()
	if err != nil {
		return Info{}, err
	}
	stored, err := d.readIdentity()
	return Info{id.Self(), *cmp.Or(stored.JoinedUnder, new(id.Credentials.Fingerprint()))}, err
}
