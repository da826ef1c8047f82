package founding

import (
	"crypto/tls"
	"net"
	"testing"

	"chubby/internal/pki"
)

// Whatever the other of two seeds says, a host founds a cell only if that has the secret, is idle and has a higher name.
// It joins nowhere but at that seed.
func FuzzAnswerOfASeed(f *testing.F) {
	for _, text := range []string{
		`{"standing":"idle","name":"birch","turn":"1"}`, `{"standing":"idle","name":"ash","turn":"1"}`, `{"standing":"busy","name":"birch","turn":"1"}`,
		`{"standing":"saved","name":"birch","turn":"own"}`, `{"standing":"member","Address":"elsewhere","-":"x"}`, `{"name":"birch"}`, `{"standing":`,
	} {
		f.Add(true, []byte(text))
		f.Add(false, []byte(text))
	}
	secret, configs := pki.NewSecret(), map[bool]*tls.Config{}
	for hasSecret, s := range map[bool]*pki.Secret{true: secret, false: pki.NewSecret()} {
		config, err := s.FounderConfig()
		if err != nil {
			f.Fatal(err)
		}
		configs[hasSecret] = config
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	defer listener.Close()
	f.Fuzz(func(t *testing.T, hasSecret bool, text []byte) {
		go func() {
			if raw, err := listener.Accept(); err == nil {
				conn := tls.Server(raw, configs[hasSecret])
				_, _ = conn.Write(text) // a stranger is hung up on
				conn.Close()
			}
		}()
		seed := listener.Addr().String()
		answer := Ask(t.Context(), secret, []string{seed})[0]
		if !hasSecret && answer.Standing != Unknown || answer.Address != seed {
			t.Fatalf("with the secret: %v; the answer is %+v", hasSecret, answer)
		}
		host := NewHost(Config{Name: "ash", Expect: 2, NewTurn: func() string { return "own" }})
		host.Decide([]Answer{host.Answer(), answer})
		found := host.Decide([]Answer{host.Answer(), answer}).Action == Found
		if may := answer.Standing == Idle && answer.Name > "ash" && answer.Turn != "own"; found != may {
			t.Fatalf("after %+v the host founds a cell: %v", answer, found)
		}
	})
}
