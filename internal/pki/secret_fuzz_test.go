package pki

import (
	"bytes"
	"strings"
	"testing"
)

// A secret that is accepted reads back as itself, and one that is refused is not quoted.
func FuzzParseSecret(f *testing.F) {
	secret := secretFrom(bytes.Repeat([]byte("seed"), 8))
	line := string(secret.Marshal())
	for _, text := range []string{line, string(secret.ForAgents().Marshal()), "\xff\xfe" + strings.Join(strings.Split(line, ""), "\x00"), `"` + line[:40] + `"`, line[1:]} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := ParseSecret(text)
		if err != nil {
			if strings.Contains(err.Error(), line[len(secretPrefix):][:8]) {
				t.Fatalf("the error quotes the secret: %v", err)
			}
			return
		}
		again, err := ParseSecret(parsed.Marshal())
		if err != nil || !bytes.Equal(again.ForAgents().Marshal(), parsed.ForAgents().Marshal()) || again.AdmitsReplicas() != parsed.AdmitsReplicas() {
			t.Fatalf("an accepted secret does not read back: %v", err)
		}
	})
}
