package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"io"
	"net"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// Enrolment is one JSON request and one reply, on a connection whose server alone is authenticated.
const (
	maxEnrolBytes = 64 << 10
	enrolTimeout  = 5 * time.Second
	claimBytes    = 32
)

type enrolRequest struct {
	Invitation string `json:"invitation"`
	Secret     []byte `json:"secret"`
	// Claim is the joiner's own secret, from which its ID derives. So only the one who spent an
	// invitation can repeat the request, and only until its join is complete and the claim is gone.
	Claim     []byte `json:"claim"`
	Name      string `json:"name"`
	Agent     bool   `json:"agent"`
	Address   string `json:"address"`
	PublicKey []byte `json:"public_key"`
	Version   uint32 `json:"version"` // the newest cell version that the joiner can run
}

// enrolReply is a refusal, a redirection or an admission.
type enrolReply struct {
	Code    wire.Code `json:"code,omitempty"`
	Message string    `json:"message,omitempty"`
	Master  string    `json:"master,omitempty"` // with UNAVAILABLE: nothing was done, ask there

	Certificate []byte              `json:"certificate,omitempty"`
	CA          []byte              `json:"ca,omitempty"`
	Authority   []byte              `json:"authority,omitempty"` // for replicas
	GossipKey   []byte              `json:"gossip_key,omitempty"`
	Replicas    []membership.Member `json:"replicas,omitempty"`
	Version     uint32              `json:"version,omitempty"` // the cell's, for replicas
}

func (r enrolRequest) memberID() string {
	sum := sha256.Sum256(r.Claim)
	return hex.EncodeToString(sum[:8])
}

func (r enrolRequest) check() error {
	var address Address
	if len(r.Claim) != claimBytes || r.Address == "" || len(r.Address) > wire.MaxNameBytes || address.Set(r.Address) != nil {
		return invalid("the request to join is malformed")
	}
	return nil
}

func (r *replica) serveEnrolment(conn net.Conn, _ pki.Identity) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * enrolTimeout))
	var request enrolRequest
	if json.NewDecoder(io.LimitReader(conn, maxEnrolBytes)).Decode(&request) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.ctx, enrolTimeout)
	defer cancel()
	reply, err := r.enrol(ctx, request)
	if err != nil {
		r.log.Debug("refused a join", "from", conn.RemoteAddr(), "error", err)
		reply.Code, reply.Message = wire.CodeOf(err), err.Error()
	}
	_ = json.NewEncoder(conn).Encode(reply) // the joiner asks again
}

func (r *replica) enrol(ctx context.Context, request enrolRequest) (enrolReply, error) {
	if err := request.check(); err != nil {
		return enrolReply{}, err
	}
	if master, _ := r.master.get(); master.Member != r.self.ID {
		return enrolReply{Master: master.Address}, wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no master")
	}
	hash := sha256.Sum256(request.Secret)
	candidate := &wire.Member{Id: request.memberID(), Name: request.Name, Agent: request.Agent, Address: request.Address}
	if !r.invited(request.Invitation, hash[:]) && findMember(r.roster(), candidate.Id) == nil {
		return enrolReply{}, r.refuseUninvited(ctx, request.Invitation, hash[:])
	}
	certificate, err := r.authority.Sign(pki.Identity{ID: candidate.Id, Name: candidate.Name, Role: roleOf(candidate)}, request.PublicKey)
	if err != nil {
		return enrolReply{}, invalid("%v", err)
	}
	enrol := &wire.Enrol{Invitation: request.Invitation, SecretHash: hash[:], Member: candidate}
	result, err := r.server.Propose(ctx, &wire.Command{Op: &wire.Command_Enrol{Enrol: enrol}}, canRun(request))
	if refusal := result.GetError(); refusal != nil {
		return enrolReply{}, refusal
	}
	if err != nil {
		return enrolReply{}, wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the master could not finish")
	}
	return r.admit(candidate, certificate), nil
}

// invited keeps strangers' requests out of the log. The state machine has the last word.
func (r *replica) invited(id string, secretHash []byte) bool {
	for _, invitation := range r.roster().GetInvitations() {
		if invitation.Id == id {
			return subtle.ConstantTimeCompare(invitation.SecretHash, secretHash) == 1
		}
	}
	return false
}

// refuseUninvited gives a final refusal only from a master that knows every invitation.
func (r *replica) refuseUninvited(ctx context.Context, id string, secretHash []byte) error {
	if !r.confirmed(ctx) || r.invited(id, secretHash) {
		return wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no quorum")
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED,
		"the cell does not accept this invitation: it was used, was revoked or has expired; get a new one with `chubby invite`")
}

func (r *replica) admit(member *wire.Member, certificate []byte) enrolReply {
	reply := enrolReply{Certificate: certificate, CA: r.authority.Certificate(), GossipKey: r.gossipKey, Replicas: r.replicas()}
	if !member.Agent {
		reply.Authority, reply.Version = r.authority.Marshal(), r.server.Version()
	}
	r.log.Info("a member has joined", "name", member.Name, "role", roleOf(member), "address", member.Address)
	return reply
}
