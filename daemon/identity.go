package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
	"chubby/raftstore"
)

// What a member's folder holds.
const (
	identityFile  = "identity.json"
	addressesFile = "addresses.json" // gossip's
	storeDir      = "raft"           // a replica's
)

// identity is who a member is, and its secrets. It never changes.
type identity struct {
	*pki.Credentials                // its addresses show which network the cell is on
	authority        *pki.Authority // nil on an agent
	gossipKey        []byte
	firstContacts    []membership.Member // the replicas at the time of joining
	folderVersion    uint32              // to save it with: for a replica, the cell's version at that time
}

type storedIdentity struct {
	Version     uint32              `json:"version"` // of the folder as a whole: see markFolderVersion
	Member      string              `json:"member"`  // for people
	Credentials string              `json:"credentials"`
	Authority   string              `json:"authority,omitempty"`
	GossipKey   []byte              `json:"gossip_key"`
	Replicas    []membership.Member `json:"replicas,omitempty"`
	Checksum    uint32              `json:"checksum"`
}

func (s storedIdentity) sum() uint32 {
	return crc32.ChecksumIEEE(append([]byte(s.Credentials+s.Authority), s.GossipKey...))
}

// save writes the identity into a member's folder, and gives a replica an empty store.
func (id identity) save(dir string) error {
	stored := storedIdentity{Version: max(id.folderVersion, wire.CellVersion1), Member: id.Identity.Name, Credentials: string(id.Marshal()), GossipKey: id.gossipKey, Replicas: id.firstContacts}
	if id.authority != nil {
		stored.Authority = string(id.authority.Marshal())
		if err := raftstore.Create(filepath.Join(dir, storeDir), []byte(id.Identity.ID)); err != nil {
			return err
		}
	}
	stored.Checksum = stored.sum()
	return stored.write(dir)
}

func (s storedIdentity) write(dir string) error {
	text, _ := json.MarshalIndent(s, "", "  ") // plain fields cannot fail
	return replaceFile(filepath.Join(dir, identityFile), text)
}

func raiseFolderVersion(dir string, version uint32) error {
	var stored storedIdentity
	text, err := os.ReadFile(filepath.Join(dir, identityFile))
	if err = cmp.Or(err, json.Unmarshal(text, &stored)); err != nil || stored.Version >= version {
		return err
	}
	stored.Version = version
	return stored.write(dir)
}

func loadIdentity(dir string) (identity, error) {
	path := filepath.Join(dir, identityFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return identity{}, explainAccess(err)
	}
	var stored storedIdentity
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if stored.Version > wire.NewestCellVersion {
		return identity{}, fmt.Errorf("%s has format %d, and this Chubby reads up to %d; upgrade it", path, stored.Version, wire.NewestCellVersion)
	}
	if err == nil && stored.Checksum != stored.sum() {
		err = errors.New("its checksum is wrong")
	}
	id := identity{gossipKey: stored.GossipKey, firstContacts: stored.Replicas}
	if err == nil {
		id.Credentials, err = pki.ParseCredentials([]byte(stored.Credentials))
	}
	if err == nil && id.Identity.Role == pki.RoleReplica {
		id.authority, err = pki.ParseAuthority([]byte(stored.Authority))
	}
	if err != nil {
		return identity{}, fmt.Errorf("%s is damaged (%w); %s", path, err, rejoinAdvice)
	}
	return id, nil
}

// openStore never makes a store: a replica that has lost its own must not vote under its old ID.
func (id identity) openStore(dir string) (*raftstore.Store, error) {
	store, err := raftstore.Open(filepath.Join(dir, storeDir))
	if errors.Is(err, raftstore.ErrNoStore) {
		return nil, fmt.Errorf("%s is damaged: its Raft data is missing; %s", dir, rejoinAdvice)
	}
	if err != nil {
		return nil, err
	}
	if string(store.Identity()) != id.Identity.ID {
		store.Close()
		return nil, fmt.Errorf("%s is damaged: its Raft data is another member's; %s", dir, rejoinAdvice)
	}
	return store, nil
}

// Info says who a member is.
type Info struct {
	pki.Identity
	Fingerprint pki.Fingerprint // of the cell's authority
	Address     string          // as advertised; empty from Inspect
	SetAside    string          // where Restore or Recover has put the member that it replaced
}

// Inspect returns who the member in a data folder is. The folder may be in use.
func Inspect(dir string) (Info, error) {
	id, err := loadIdentity(filepath.Join(dir, memberDir))
	if err != nil {
		return Info{}, err
	}
	return id.info(""), nil
}

func (id identity) info(address string) Info {
	return Info{Identity: id.Identity, Fingerprint: id.Fingerprint(), Address: address}
}

// memberName checks a name, and takes the host's in place of an empty one.
func memberName(name string) (string, error) {
	if name == "" {
		name, _ = os.Hostname() // an empty one is refused below
	}
	if err := pki.ValidName(name); err != nil {
		return "", invalid("%v; choose another with --name", err)
	}
	return name, nil
}
