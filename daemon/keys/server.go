package keys

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"chubby/daemon/consensus"
	"chubby/daemon/master"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// ServerConfig is what a Server needs of its replica.
type ServerConfig struct {
	Keeper        *Keeper
	Cell          master.Cell
	Dial          Dial
	OtherReplicas func() []membership.Member
	Servers       func() []consensus.Server
}

// Server is a replica's part in a rotation. It is safe for concurrent use.
type Server struct {
	config ServerConfig
	pins   latestPins

	mu sync.Mutex // guards loose
	// loose are the authorities that this master has made or borrowed, and may not have stored yet.
	loose []*pki.Authority
}

// NewServer starts nothing.
func NewServer(config ServerConfig) *Server { return &Server{config: config} }

var errNoSigner = wire.Errorf(wire.Code_UNAVAILABLE, "the master is still fetching the cell's new keys; try again")

// Announced is KeeperConfig.Announced.
func (s *Server) Announced() (uint64, <-chan struct{}) {
	roster, changed := s.config.Cell.Roster()
	if s.config.Cell.Version() < wire.CellVersion2 {
		return 0, changed
	}
	return roster.GetKeys().GetRevision() + 1, changed
}

// Serve answers one request, and closes the connection.
func (s *Server) Serve(ctx context.Context, conn net.Conn, peer pki.Identity) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * requestTimeout))
	var r request
	if json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&r) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := s.answer(ctx, peer, conn.(*tls.Conn).ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo, r)
	if err != nil {
		answer = reply{Error: err.Error()}
	}
	_ = json.NewEncoder(conn).Encode(answer) // the member asks again
}

// answer goes by the peer's public key. Until the switch, whoever has the old authority's key can show a
// certificate in any member's name, and must not be given the new one.
func (s *Server) answer(ctx context.Context, peer pki.Identity, key []byte, r request) (reply, error) {
	roster, _ := s.config.Cell.Roster()
	member := roster.Member(peer.ID)
	if member == nil || len(member.Keys) > 0 && !member.HasKey(key) {
		return reply{}, errors.New("the roster does not have this member's key")
	}
	if r.Borrow {
		return s.lend(roster, member, key)
	}
	said := &wire.MemberKeys{Member: member.Id, Key: key, Stage: r.Stage}
	if needsNewKey(roster, r) {
		said.NextKey = r.NextKey
	}
	// A key is on record before it is certified. Otherwise a member could store it, go away, and not be pinned.
	if len(member.Keys) == 0 || r.Stage > member.Stage || said.NextKey != nil && !member.HasKey(said.NextKey) {
		if _, err := s.config.Cell.Propose(ctx, &wire.Command{Op: &wire.Command_RecordKeys{RecordKeys: said}}, needVersion2); err != nil {
			return reply{}, err
		}
		roster, _ = s.config.Cell.Roster()
	}
	answer := reply{Revision: roster.Keys.GetRevision(), Rekeyed: needsNewKey(roster, r)}
	if answer.Revision <= r.Revision {
		return answer, nil
	}
	if answer.Rekeyed {
		key = r.NextKey
	}
	var err error
	answer.Keyring, err = s.Keyring(roster, member.Id, key)
	return answer, err
}

func needsNewKey(roster *wire.Roster, r request) bool {
	all := roster.Keys.All()
	return len(all) > 0 && r.Stage < all[len(all)-1].Generation
}

func needVersion2(version uint32, _ *wire.Roster) *wire.Error {
	if version < wire.CellVersion2 {
		return wire.TooOld(wire.CellVersion2, nil)
	}
	return nil
}

// lend refuses while this replica's keyring is ahead of its roster, which may then still list a removed member.
func (s *Server) lend(roster *wire.Roster, to *wire.Member, key []byte) (answer reply, err error) {
	own := s.config.Keeper.Identity()
	if to.Agent || !to.HasKey(key) || own.Keyring != nil && own.Keyring.Revision > roster.Keys.GetRevision() {
		return reply{}, errors.New("this replica lends no keys now")
	}
	for _, signer := range own.Signers() {
		answer.Signers = append(answer.Signers, signer.Marshal())
	}
	return answer, nil
}

// signer returns nil if this replica lacks the authority's key.
func (s *Server) signer(authority *wire.Authority) *pki.Authority {
	own := s.config.Keeper.Identity()
	if authority == nil { // the cell's first, which is all that a replica has until its roster lists others
		if own.Keyring != nil {
			return nil
		}
		return own.Authority
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, signer := range slices.Concat(own.Signers(), s.loose) {
		if bytes.Equal(signer.Certificate(), authority.Certificate) {
			return signer
		}
	}
	return nil
}

// Current returns the authority that signs for a roster, and the gossip key that goes with it.
func (s *Server) Current(roster *wire.Roster) (_ *pki.Authority, gossipKey []byte, err error) {
	current := roster.GetKeys().Current()
	signer, own := s.signer(current), s.config.Keeper.Identity()
	switch {
	case signer == nil:
		return nil, nil, errNoSigner
	case current.GetGeneration() > 0:
		return signer, signer.GossipKey(), nil
	case signer.Fingerprint() != own.Credentials.Fingerprint(): // the roster is behind the keyring
		return nil, nil, errNoSigner
	}
	return signer, own.GossipKey, nil
}

// Keyring returns a member's for one of its keys, or nil if the cell has never begun a rotation.
func (s *Server) Keyring(roster *wire.Roster, id string, key []byte) (*pki.Keyring, error) {
	keys, member := roster.GetKeys(), roster.Member(id)
	if keys.Current() == nil {
		return nil, nil
	}
	if !member.HasKey(key) {
		return nil, wire.Errorf(wire.Code_UNAVAILABLE, "the roster has changed meanwhile; try again")
	}
	_, gossipKey, err := s.Current(roster)
	if err != nil {
		return nil, err
	}
	keyring := &pki.Keyring{
		Stage: keys.Stage, Revision: keys.Revision, Current: len(keys.Authorities) - 1, Unused: int(keys.Unused), Pins: s.pins.of(roster), GossipKeys: [][]byte{gossipKey},
	}
	for _, authority := range keys.All() {
		signer := s.signer(authority)
		if signer == nil {
			return nil, errNoSigner
		}
		grant := pki.Grant{Authority: authority.Certificate}
		if grant.Certificate, err = signer.Sign(identityOf(member), key); err != nil {
			return nil, err
		}
		if !member.Agent {
			grant.Signer = signer.Marshal()
		}
		if keyring.Grants = append(keyring.Grants, grant); authority == keys.Next {
			keyring.GossipKeys = append(keyring.GossipKeys, signer.GossipKey())
		}
	}
	return keyring, nil
}

func identityOf(m *wire.Member) pki.Identity {
	return pki.Identity{ID: m.Id, Name: m.Name, Role: pki.MemberRole(m.Agent)}
}
