package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
)

func TestSecretSurvivesEditorsAndShells(t *testing.T) {
	whole := NewSecret()
	for _, secret := range []*Secret{whole, whole.ForAgents()} {
		line := strings.TrimSpace(string(secret.Marshal()))
		utf16 := "\xff\xfe" + strings.Join(strings.Split(line+"\r\n", ""), "\x00") + "\x00"
		for _, text := range []string{line, "\uFEFF" + line + "\r\n", "  '" + line + "'\n\n", utf16} {
			if got, err := ParseSecret([]byte(text)); err != nil || !bytes.Equal(got.Marshal(), secret.Marshal()) {
				t.Errorf("%q: %v", text, err)
			}
		}
		for _, text := range []string{"", "hunter2", line[:len(line)-1], line + line, line[:20] + "AAAAAAAA" + line[28:]} {
			if _, err := ParseSecret([]byte(text)); err == nil || strings.Contains(err.Error(), line[16:]) {
				t.Errorf("%q: got %v", text, err)
			}
		}
	}
}

// enrolment returns both ends' view of a joiner's connection to a member.
func enrolment(t *testing.T, authority *Authority, role Role) (joiner, member tls.ConnectionState) {
	credentials, err := authority.Issue(Identity{ID: NewID(), Name: "ash", Role: role}, nil)
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	defer near.Close()
	client, server := tls.Client(near, StrangerConfig()), tls.Server(far, credentials.ListenConfig(func(Identity) bool { return false }))
	served := make(chan error)
	go func() { served <- server.Handshake() }()
	if err := errors.Join(client.Handshake(), <-served); err != nil {
		t.Fatal(err)
	}
	return client.ConnectionState(), server.ConnectionState()
}

func TestProofIsForOneConnectionAndOneRole(t *testing.T) {
	secret := NewSecret()
	replicaKey, agentKey := secret.PublicKeys()
	authority, _ := NewAuthority()
	joiner, member := enrolment(t, authority, RoleReplica)
	_, other := enrolment(t, authority, RoleReplica)
	ofReplica, _ := secret.Prove(joiner, false)
	ofAgent, _ := secret.ForAgents().Prove(joiner, true)
	overreach, _ := secret.ForAgents().Prove(joiner, false)
	if !IsProof(ofReplica, replicaKey, member) || !IsProof(ofAgent, agentKey, member) {
		t.Error("a right proof fails")
	}
	if IsProof(ofReplica, replicaKey, other) {
		t.Error("a proof passes on another connection")
	}
	if IsProof(ofAgent, replicaKey, member) || IsProof(overreach, replicaKey, member) {
		t.Error("the agents' secret passes for a replica")
	}
}

func TestJoinerTrustsOnlyAReplicaOfTheEndorsedAuthority(t *testing.T) {
	secret := NewSecret()
	own, _ := NewAuthority()
	foreign, _ := NewAuthority()
	endorsement := secret.Endorse(own.Certificate())
	check := func(authority *Authority, role Role, endorsement []byte) error {
		joiner, _ := enrolment(t, authority, role)
		return secret.ForAgents().CheckCell(joiner, endorsement)
	}
	if err := check(own, RoleReplica, endorsement); err != nil {
		t.Error(err)
	}
	if check(own, RoleAgent, endorsement) == nil || check(foreign, RoleReplica, endorsement) == nil ||
		check(foreign, RoleReplica, secret.ForAgents().Endorse(foreign.Certificate())) == nil {
		t.Error("a joiner trusts what is not its cell")
	}
}
