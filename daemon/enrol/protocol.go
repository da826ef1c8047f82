// Package enrol lets newcomers into a cell: a member by its invitation or the cell's secret, and a program by credentials that
// an administrator asks for. It has both ends of a join: Join for the new member, and Server for the replicas.
//
// A join is one JSON request and one reply. The joiner has no certificate yet, so only the replica is
// authenticated, by the fingerprint in the invitation. A joiner with the secret sends a proof that is good for
// that connection alone, and trusts the replica once the reply has shown that the secret endorses its authority.
//
// The master may commit a join and die before it replies. The invitation is then spent, but the joiner must
// be able to ask again, and nobody else who has seen the invitation may. So the joiner makes up a secret, its
// claim, and its member ID is a hash of that. A request is also accepted if that ID is in the roster
// already, until that member has run. The joiner keeps the claim on disk until the join is complete, and then deletes it.
package enrol

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"chubby/daemon/config"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

const (
	maxMessageBytes = 64 << 10
	requestTimeout  = 5 * time.Second
	claimBytes      = 32
)

type request struct {
	Invitation string `json:"invitation"`
	Secret     []byte `json:"secret"`
	Claim      []byte `json:"claim"`
	Name       string `json:"name"`
	Agent      bool   `json:"agent"`
	Address    string `json:"address"`
	PublicKey  []byte `json:"public_key"`
	Version    uint32 `json:"version"`         // the newest cell version that the joiner can run
	Proof      []byte `json:"proof,omitempty"` // in place of an invitation

	// Former stands alone. It is the ID of a member that has been turned away, and asks why.
	Former string `json:"former,omitempty"`
}

// reply is a refusal, a redirection or an admission.
type reply struct {
	Code    wire.Code `json:"code,omitempty"`
	Message string    `json:"message,omitempty"`
	Master  string    `json:"master,omitempty"` // with UNAVAILABLE: nothing was done, ask there

	Certificate []byte              `json:"certificate,omitempty"`
	CA          []byte              `json:"ca,omitempty"`
	Authority   []byte              `json:"authority,omitempty"` // for replicas
	GossipKey   []byte              `json:"gossip_key,omitempty"`
	Replicas    []membership.Member `json:"replicas,omitempty"`
	Version     uint32              `json:"version,omitempty"`     // the cell's, for replicas
	Endorsement []byte              `json:"endorsement,omitempty"` // for a joiner with the secret
	Keyring     *pki.Keyring        `json:"keyring,omitempty"`     // once the cell has begun to rotate its keys

	Fate Fate `json:"fate,omitempty"` // in answer to Former
}

func (r request) memberID() string {
	sum := sha256.Sum256(r.Claim)
	return hex.EncodeToString(sum[:8])
}

func (r request) check() error {
	var address config.Address
	if len(r.Claim) != claimBytes || r.Address == "" || len(r.Address) > wire.MaxNameBytes || address.Set(r.Address) != nil {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the request to join is malformed")
	}
	return nil
}

// checkVersion is a master.Condition. It refuses a replica that could not read the cell's log. An agent reads none.
func (r request) checkVersion(version uint32, _ *wire.Roster) *wire.Error {
	if newest := max(r.Version, wire.CellVersion1); !r.Agent && newest < version {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the cell has version %d, and this Chubby runs only up to version %d; upgrade it, and join again", version, newest)
	}
	return nil
}
