package secret

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"testing"

	"chubby/internal/pki"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// admission is the part of the answer to a join that matters here.
type admission struct {
	Code      wire.Code
	Authority []byte
}

// joinWith asks to join with a proof of the test's choosing, and without naming a version.
func joinWith(t *testing.T, m *cell.Member, agent bool, prove func(tls.ConnectionState) ([]byte, error)) (answer admission) {
	t.Helper()
	cell.Eventually(t, "the master to decide", func() bool {
		conn, err := tls.Dial("tcp", m.Address, pki.StrangerConfig())
		cell.OK(t, err)
		defer conn.Close()
		proof, err := prove(conn.ConnectionState())
		cell.OK(t, err)
		claim := make([]byte, 32)
		_, _ = rand.Read(claim) // never fails
		cell.OK(t, json.NewEncoder(conn).Encode(map[string]any{
			"claim": claim, "name": "newcomer", "agent": agent, "address": cell.FreeAddress(), "public_key": pki.NewKey().Public(), "proof": proof,
		}))
		answer = admission{}
		return json.NewDecoder(conn).Decode(&answer) == nil && answer.Code != wire.Code_UNAVAILABLE
	})
	return answer
}

func TestAgentsProofAdmitsOneAgentOnItsOwnConnection(t *testing.T) {
	t.Parallel()
	c := founded(t, cell.Options{Replicas: 1})
	m := c.Members[0]
	m.AwaitLog("admits hosts that have the secret")
	secret, err := pki.LoadSecret(c.AgentsSecret())
	cell.OK(t, err)
	var last []byte
	fresh := func(state tls.ConnectionState) (_ []byte, err error) {
		last, err = secret.Prove(state, true)
		return last, err
	}
	answer := joinWith(t, m, false, fresh)
	cell.Expect(t, answer.Code == wire.Code_PERMISSION_DENIED && answer.Authority == nil, "as a replica: %+v", answer)
	answer = joinWith(t, m, true, func(tls.ConnectionState) ([]byte, error) { return last, nil })
	cell.Expect(t, answer.Code == wire.Code_PERMISSION_DENIED, "with another connection's proof: %+v", answer)
	answer = joinWith(t, m, true, fresh)
	cell.Expect(t, answer.Code == wire.Code_OK && answer.Authority == nil, "as an agent: %+v", answer)

	// A member whose key is not on record would block the rotation that is the remedy for a leaked secret.
	c.MustRun("keys", "rotate", "--secret-file", c.Secret+".next")
}
