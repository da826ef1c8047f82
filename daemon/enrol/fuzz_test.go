package enrol

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"chubby/daemon/datadir"
	"chubby/daemon/discovery"
	"chubby/daemon/keys"
	"chubby/daemon/master"
	"chubby/internal/pki"
	"chubby/internal/state"
	"chubby/internal/wire"
	"chubby/membership"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// loneCell is a master without other replicas.
type loneCell struct{ *state.Machine }

func (c loneCell) Roster() (*wire.Roster, <-chan struct{}) { return c.Machine.Roster(), nil }

func (c loneCell) Propose(_ context.Context, command *wire.Command, _ master.Condition) (*wire.Result, error) {
	result := c.Apply(c.Index()+1, 0, &wire.Batch{Commands: []*wire.Command{command}}).Replies[0].Result
	if result.Error != nil {
		return result, result.Error
	}
	return result, nil
}

// founder has the keys of the replica r1.
type founder struct {
	datadir.Identity
	secret *pki.Secret
}

func newFounder(t testing.TB) founder {
	authority, err := pki.NewAuthority()
	must(t, err)
	own, err := authority.Issue(pki.Identity{ID: "r1", Name: "r1", Role: pki.RoleReplica}, nil)
	must(t, err)
	return founder{datadir.Identity{Credentials: own, Authority: authority}, pki.NewSecret()}
}

func (r1 founder) listenConfig() *tls.Config {
	return r1.Credentials.ListenConfig(func(pki.Identity) bool { return false })
}

// newServer returns the master of a new cell that has the secret, and an open invitation whose own secret nobody knows.
func (r1 founder) newServer(t testing.TB) *Server {
	cell := loneCell{state.Found(&wire.Member{Id: "r1", Name: "r1"})}
	replicaKey, agentKey := r1.secret.PublicKeys()
	for _, command := range []*wire.Command{
		{Op: &wire.Command_AdoptSecret{AdoptSecret: &wire.Secret{ReplicaKey: replicaKey, AgentKey: agentKey, Endorsement: r1.secret.Endorse(r1.Authority.Certificate())}}},
		{Op: &wire.Command_AddInvitation{AddInvitation: &wire.Invitation{Id: "open", SecretHash: make([]byte, 32), TtlMs: 1}}},
	} {
		_, err := cell.Propose(t.Context(), command, nil)
		must(t, err)
	}
	return NewServer(Config{
		Keys: keys.NewServer(keys.ServerConfig{Keeper: keys.NewKeeper("", r1.Identity), Cell: cell}), Cell: cell,
		Master:   &discovery.MasterView{}, // which names the same nobody as Self does
		Replicas: func() []membership.Member { return nil },
		Confirm:  func(context.Context) bool { return true },
		Retire:   func(context.Context, *wire.Member, string) error { return nil },
		HasRun:   func(string) bool { return false },
		Logger:   slog.New(slog.DiscardHandler),
	})
}

// prover makes the proof for a connection.
type prover func(tls.ConnectionState) ([]byte, error)

// proofMark stands in a request for its proof, which is different on each connection.
const proofMark = "PROOF+++"

// send has a server answer some text on a connection of its own. The reply is zero if there is none.
func (r1 founder) send(t testing.TB, s *Server, prove prover, text []byte) (answer reply) {
	near, far := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		s.Serve(t.Context(), tls.Server(far, r1.listenConfig()))
	}()
	conn := tls.Client(near, pki.StrangerConfig())
	must(t, conn.Handshake())
	proof, err := prove(conn.ConnectionState())
	must(t, err)
	go func() {
		_, _ = conn.Write(bytes.ReplaceAll(text, []byte(proofMark), base64.StdEncoding.AppendEncode(nil, proof))) // it may not read all
		_ = conn.CloseWrite()
	}()
	_ = json.NewDecoder(conn).Decode(&answer)
	near.Close()
	<-served
	return answer
}

func requestFor(t testing.TB, key pki.Key, change func(*request)) []byte {
	mark, err := base64.StdEncoding.DecodeString(proofMark)
	must(t, err)
	r := request{Claim: make([]byte, claimBytes), Name: "new", Address: "127.0.0.1:1", PublicKey: key.Public(), Version: wire.NewestCellVersion, Proof: mark}
	change(&r)
	text, err := json.Marshal(r)
	must(t, err)
	return text
}

// Whoever has no proof for this very connection changes nothing and is given no key. The agents' secret admits only agents.
func FuzzRequestToJoin(f *testing.F) {
	r1 := newFounder(f)
	by := func(secret *pki.Secret, agent bool) prover {
		return func(conn tls.ConnectionState) ([]byte, error) { return secret.Prove(conn, agent) }
	}
	var overheard []byte
	first := r1.send(f, r1.newServer(f), func(conn tls.ConnectionState) (_ []byte, err error) {
		overheard, err = r1.secret.Prove(conn, false)
		return overheard, err
	}, requestFor(f, pki.NewKey(), func(*request) {}))
	if first.Authority == nil {
		f.Fatalf("a replica with the secret is told %+v", first)
	}
	joiners := []struct {
		name           string
		prove          prover
		agent, replica bool // what it may become
	}{
		{"the replicas' secret", by(r1.secret, false), false, true},
		{"the agents' secret", by(r1.secret.ForAgents(), true), true, false},
		{"another secret", by(pki.NewSecret(), false), false, false},
		{"another connection's proof", func(tls.ConnectionState) ([]byte, error) { return overheard, nil }, false, false},
	}
	for _, change := range []func(*request){
		func(*request) {},
		func(r *request) { r.Agent = true },
		func(r *request) { r.Name = "r1" },
		func(r *request) { r.Name, r.Agent = "r1", true },
		func(r *request) { r.Proof = []byte("x") },
		func(r *request) { r.Proof, r.Invitation, r.Secret = nil, "open", make([]byte, 32) },
		func(r *request) { r.Former = "r1" },
	} {
		for i := range joiners {
			f.Add(uint8(i), requestFor(f, pki.NewKey(), change))
		}
	}
	f.Fuzz(func(t *testing.T, who uint8, text []byte) {
		joiner, s := joiners[int(who)%len(joiners)], r1.newServer(t)
		before := proto.CloneOf(s.roster())
		answer := r1.send(t, s, joiner.prove, text)
		if !joiner.agent && !joiner.replica && (!proto.Equal(s.roster(), before) || answer.Certificate != nil || answer.GossipKey != nil || answer.Keyring != nil) {
			t.Fatalf("%s is told %+v, and leaves the roster as %v", joiner.name, answer, s.roster())
		}
		replicas := slices.DeleteFunc(slices.Clone(s.roster().Members), func(m *wire.Member) bool { return m.Agent })
		if !joiner.replica && (answer.Authority != nil || len(replicas) != 1 || replicas[0].Id != "r1") {
			t.Fatalf("%s is told %+v, and leaves the replicas %v", joiner.name, answer, replicas)
		}
	})
}

// Whatever another cell replies, a host with the secret does not take that for its own. The input is laid over a genuine
// admission, endorsement and all, that the other cell has overheard.
func FuzzReplyToAJoiner(f *testing.F) {
	r1, impostor, key := newFounder(f), newFounder(f), pki.NewKey()
	admission := r1.send(f, r1.newServer(f), func(conn tls.ConnectionState) ([]byte, error) { return r1.secret.Prove(conn, false) }, requestFor(f, key, func(*request) {}))
	genuine, err := json.Marshal(admission)
	must(f, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f, err)
	defer listener.Close()
	join := func(t testing.TB, at founder, changes []byte) (reply, error) {
		var answer reply
		must(t, json.Unmarshal(genuine, &answer))
		_ = json.Unmarshal(changes, &answer) // what it could read counts
		go func() {
			if raw, err := listener.Accept(); err == nil {
				conn := tls.Server(raw, at.listenConfig())
				defer conn.Close()
				_ = json.NewEncoder(conn).Encode(answer)
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		// Unlike JoinBySecret, this goes to no address that the reply names.
		return Applicant{Secret: r1.secret}.ask(t.Context(), listener.Addr().String(), request{})
	}
	_, err = join(f, r1, nil)
	must(f, err)
	for _, changes := range []string{`{}`, `{"endorsement":""}`, `{"code":1,"message":"no"}`, `{"ca":"MAA="}`, `{"authority":null}`, `{"keyring":{"current":-1,"grants":[{}]}}`} {
		f.Add([]byte(changes))
	}
	f.Fuzz(func(t *testing.T, changes []byte) {
		answer, err := join(t, impostor, changes)
		if err == nil {
			t.Fatalf("the host trusts another cell, which has said %+v", answer)
		}
		// The cell itself could say the same.
		if id, err := answer.identity(key, nil); err == nil && (id.Self().Name != "new" || id.Authority == nil) {
			t.Fatalf("the host has become %+v", id.Self())
		}
	})
}
