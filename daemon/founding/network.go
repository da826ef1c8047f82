package founding

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/resolve"
	"chubby/internal/sockerr"
	"chubby/internal/wait"
)

const (
	askTimeout     = 3 * time.Second
	maxAnswerBytes = 4 << 10
	maxAskers      = 256 // at once; any more wait in the system's queue
	acceptPause    = 50 * time.Millisecond
)

// Serve gives the host's answer to whoever connects, until the listener is closed.
func Serve(listener net.Listener, config *tls.Config, host *Host) {
	// A client or a member may still take this address for that of the member which was wiped here. Told that
	// this is another cell, a client would give up. So it is hung up on, as by a member that is stopping.
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !slices.Contains(hello.SupportedProtos, pki.ServiceEnrol) {
			hello.Conn.Close()
			return nil, net.ErrClosed
		}
		return nil, nil
	}
	for askers := make(chan struct{}, maxAskers); ; {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			wait.Sleep(context.Background(), acceptPause)
			continue
		}
		askers <- struct{}{}
		go func() {
			defer func() { <-askers }()
			conn := tls.Server(raw, config)
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(askTimeout))
			if conn.Handshake() == nil {
				_ = json.NewEncoder(conn).Encode(host.Answer()) // the other side asks again
			}
		}()
	}
}

// Ask returns at least one answer for each seed, in their order.
func Ask(ctx context.Context, secret *pki.Secret, seeds []string) []Answer {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return slices.Concat(sideBySide(seeds, func(seed string) []Answer { return askSeed(ctx, secret, seed) })...)
}

func sideBySide[In, Out any](inputs []In, f func(In) Out) []Out {
	outputs := make([]Out, len(inputs))
	var running sync.WaitGroup
	for i, input := range inputs {
		running.Go(func() { outputs[i] = f(input) })
	}
	running.Wait()
	return outputs
}

// askSeed asks every address of a name, since one name may stand for all the replicas.
func askSeed(ctx context.Context, secret *pki.Secret, seed string) []Answer {
	addresses, err := resolve.Address(ctx, seed)
	if err != nil {
		return []Answer{{Standing: Unknown, Seed: seed, Trouble: "its name does not resolve"}}
	}
	answers := sideBySide(addresses, func(address netip.AddrPort) Answer {
		answer := askAddress(ctx, secret, address.String())
		answer.Seed, answer.Address = seed, address.String()
		return answer
	})
	// A host may have an IPv4 and an IPv6 address and be reachable at only one. So silence in one family counts
	// for nothing if the whole of the other has answered.
	isSilent := func(a Answer) bool { return a.Standing == Unknown }
	v4 := 0
	for v4 < len(addresses) && addresses[v4].Addr().Is4() {
		v4++
	}
	for _, family := range [][]Answer{answers[:v4], answers[v4:]} {
		if len(family) > 0 && !slices.ContainsFunc(family, isSilent) {
			return slices.DeleteFunc(answers, isSilent)
		}
	}
	return answers
}

func askAddress(ctx context.Context, secret *pki.Secret, address string) (answer Answer) {
	conn, err := (&tls.Dialer{Config: pki.StrangerConfig()}).DialContext(ctx, "tcp", address)
	if sockerr.IsRefused(err) {
		return Answer{Standing: Unknown, Trouble: "nothing listens there"}
	} else if err != nil {
		return Answer{Standing: Unknown, Trouble: "it does not answer"}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	switch state := conn.(*tls.Conn).ConnectionState(); {
	case pki.PeerOf(state).Role.IsMember(): // anybody can claim that, but it only ever keeps a cell from being founded
		return Answer{Standing: Member}
	case !secret.AdmitsReplicas():
		return Answer{Standing: Unknown, Trouble: "it is in no cell yet"}
	case !secret.IsFounder(state):
		return Answer{Standing: Unknown, Trouble: pki.ErrWrongSecret.Error()}
	case json.NewDecoder(io.LimitReader(conn, maxAnswerBytes)).Decode(&answer) != nil:
		return Answer{Standing: Unknown, Trouble: "it does not answer"}
	}
	return answer
}
