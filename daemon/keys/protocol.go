package keys

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

const (
	// MaxKeyringBytes bounds a message with a keyring, which may pin every member and credential.
	MaxKeyringBytes = 2 << 20
	maxRequestBytes = 4 << 10
	requestTimeout  = 5 * time.Second
)

// request is from a member to the master, or with Borrow from the master to a replica.
type request struct {
	Stage    uint64 `json:"stage"` // of the keyring that the member has stored
	Revision uint64 `json:"revision"`
	NextKey  []byte `json:"next_key"` // to certify, if the cell has an authority that is new to the member
	Borrow   bool   `json:"borrow,omitempty"`
}

type reply struct {
	Error    string       `json:"error,omitempty"`
	Revision uint64       `json:"revision"`
	Keyring  *pki.Keyring `json:"keyring,omitempty"` // unless the member is up to date
	Rekeyed  bool         `json:"rekeyed,omitempty"` // the keyring is for NextKey
	Signers  [][]byte     `json:"signers,omitempty"` // for Borrow
}

// Dial is port.Port.Dial.
type Dial func(ctx context.Context, address, service, intendedMemberID string) (net.Conn, error)

func (dial Dial) ask(ctx context.Context, address, id string, r request) (answer reply, err error) {
	conn, err := dial(ctx, address, pki.ServiceKeys, id)
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := cmp.Or(json.NewEncoder(conn).Encode(r), json.NewDecoder(io.LimitReader(conn, MaxKeyringBytes)).Decode(&answer)); err != nil {
		return reply{}, err
	}
	if answer.Error != "" {
		return reply{}, wire.Errorf(wire.Code_UNAVAILABLE, "%s", answer.Error)
	}
	return answer, nil
}
