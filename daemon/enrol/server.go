package enrol

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"time"

	"chubby/daemon/discovery"
	"chubby/daemon/keys"
	"chubby/daemon/master"
	"chubby/internal/lograte"
	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/membership"
)

// Config is what a Server needs of its replica.
type Config struct {
	Self      string // this member's ID
	Keys      *keys.Server
	Cell      master.Cell
	Master    *discovery.MasterView
	Replicas  func() []membership.Member // for a new member to start gossip from
	Addresses func() []string            // of the replicas, for new credentials
	// Confirm runs a quorum round, and reports whether this member is the master.
	Confirm func(context.Context) bool
	// Retire refuses while a member still answers, and otherwise readies the cell for its removal.
	Retire func(ctx context.Context, old *wire.Member, successorAddress string) error
	// HasRun reports whether a member of the roster has ever been heard from.
	HasRun func(id string) bool
	Logger *slog.Logger
}

// Server is a replica's end of enrolment. It is safe for concurrent use.
type Server struct {
	config   Config
	refusals lograte.Limit
}

// NewServer starts nothing.
func NewServer(config Config) *Server {
	return &Server{config: config, refusals: lograte.Limit{PerMinute: 10}}
}

// logRefusal warns of a wrong invitation or secret, within a limit, since anybody can send one.
func (s *Server) logRefusal(from net.Addr, err error) {
	if wire.CodeOf(err) == wire.Code_PERMISSION_DENIED {
		s.refusals.Log(s.config.Logger, slog.LevelWarn, "refused a join", "from", from.String(), "error", err)
	} else {
		s.config.Logger.Debug("refused a join", "from", from, "error", err)
	}
}

// Serve answers one request to join, and closes the connection.
func (s *Server) Serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * requestTimeout))
	var r request
	if json.NewDecoder(io.LimitReader(conn, maxMessageBytes)).Decode(&r) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := s.enrol(ctx, r, conn.(*tls.Conn).ConnectionState())
	if err != nil {
		s.logRefusal(conn.RemoteAddr(), err)
		answer.Code, answer.Message = wire.CodeOf(err), err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // the joiner asks again
}

func (s *Server) enrol(ctx context.Context, r request, conn tls.ConnectionState) (reply, error) {
	if r.Former != "" {
		return reply{Fate: fateIn(s.roster(), r.Former)}, nil
	}
	if err := r.check(); err != nil {
		return reply{}, err
	}
	if master, _ := s.config.Master.Get(); master.Member != s.config.Self {
		return reply{Master: master.Address}, wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no master")
	}
	candidate := &wire.Member{Id: r.memberID(), Name: r.Name, Agent: r.Agent, Address: r.Address}
	// A member whose key is not on record blocks rotations, so whoever has a leaked secret must not be able to add one.
	if r.Proof != nil || min(r.Version, s.config.Cell.Version()) >= wire.CellVersion2 {
		candidate.Keys = [][]byte{r.PublicKey}
	}
	if r.Proof != nil {
		return s.enrolBySecret(ctx, r, candidate, conn)
	}
	hash := sha256.Sum256(r.Secret)
	// Anybody can send a request, and those without an invitation must not fill the log. The state machine checks again.
	if !s.invited(r.Invitation, hash[:]) && s.roster().Member(candidate.Id) == nil {
		return reply{}, s.refuseUninvited(ctx, r.Invitation, hash[:])
	}
	return s.commit(ctx, r, &wire.Enrol{Invitation: r.Invitation, SecretHash: hash[:], Member: candidate})
}

func (s *Server) commit(ctx context.Context, r request, enrol *wire.Enrol) (reply, error) {
	// A volume that was saved during a join has the claim and no data. Put back or cloned, it would get the ID of a
	// member that has voted since, and that may still be running.
	if known := s.roster().Member(enrol.Member.Id); known != nil && s.config.HasRun(known.Id) {
		return reply{}, wire.Errorf(wire.Code_PERMISSION_DENIED,
			"this folder is a copy from before %q had joined, so it must join as a new member: by the secret, or with a new invitation", known.Name)
	}
	if _, err := s.admission(r, enrol.Member); err != nil { // so that nobody is enrolled who could not be admitted
		return reply{}, err
	}
	result, err := s.config.Cell.Propose(ctx, &wire.Command{Op: &wire.Command_Enrol{Enrol: enrol}}, r.checkVersion)
	if refusal := result.GetError(); refusal != nil {
		return reply{}, refusal
	}
	if err != nil {
		return reply{}, wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "the master could not finish")
	}
	answer, err := s.admission(r, enrol.Member)
	if err == nil && r.Version >= wire.CellVersion2 {
		answer.Keyring, err = s.config.Keys.Keyring(s.roster(), enrol.Member.Id, r.PublicKey)
	}
	if err != nil {
		return reply{}, wire.Errorf(wire.Code_OUTCOME_UNKNOWN, "%v", err)
	}
	s.config.Logger.Info("a member has joined", "name", r.Name, "role", pki.MemberRole(r.Agent), "address", r.Address)
	return answer, nil
}

func (s *Server) roster() *wire.Roster {
	roster, _ := s.config.Cell.Roster()
	return roster
}

func (s *Server) invited(id string, secretHash []byte) bool {
	for _, invitation := range s.roster().GetInvitations() {
		if invitation.Id == id {
			return subtle.ConstantTimeCompare(invitation.SecretHash, secretHash) == 1
		}
	}
	return false
}

// refuseUninvited is for an invitation that this member does not know. It may be a deposed master, or a new
// one that has not applied the whole log. So the refusal is final only after a quorum round and a second look.
func (s *Server) refuseUninvited(ctx context.Context, id string, secretHash []byte) error {
	if !s.config.Confirm(ctx) || s.invited(id, secretHash) {
		return wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no quorum")
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED,
		"the cell does not accept this invitation: it was used, was revoked or has expired; get a new one with `chubby invite`")
}

func sign(authority *pki.Authority, id pki.Identity, publicKey []byte) ([]byte, error) {
	certificate, err := authority.Sign(id, publicKey)
	if err != nil {
		return nil, wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
	}
	return certificate, nil
}

// admission returns what a member needs of the current authority.
func (s *Server) admission(r request, member *wire.Member) (reply, error) {
	authority, gossipKey, err := s.config.Keys.Current(s.roster())
	if err != nil {
		return reply{}, err
	}
	answer := reply{CA: authority.Certificate(), GossipKey: gossipKey, Replicas: s.config.Replicas()}
	if !member.Agent {
		answer.Authority, answer.Version = authority.Marshal(), s.config.Cell.Version()
	}
	answer.Certificate, err = sign(authority, pki.Identity{ID: member.Id, Name: member.Name, Role: pki.MemberRole(member.Agent)}, r.PublicKey)
	return answer, err
}
