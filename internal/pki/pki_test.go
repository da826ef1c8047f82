package pki

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

var testAddresses = []string{"10.0.0.1:7470", "[fd00::2]:7470", "db3.example.org:7470"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func issue(a *Authority, role Role) *Credentials {
	return must(a.Issue(Identity{ID: NewID(), Name: "büro " + string(role), Role: role}, testAddresses))
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestValidName(t *testing.T) {
	for _, name := range []string{"a", "db-1.example.org", "büro 2", `"%s,\`, strings.Repeat("n", MaxNameBytes)} {
		if err := ValidName(name); err != nil {
			t.Errorf("%q: %v", name, err)
		}
	}
	for _, name := range []string{"", "a@b", "*", "a\nb", "\x1b[0m", "a\u202eb", "\xff", " a", strings.Repeat("n", MaxNameBytes+1)} {
		if ValidName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestSigningAKeyMadeElsewhere(t *testing.T) {
	founder := must(NewAuthority())
	a := must(ParseAuthority(founder.Marshal()))
	key, id := NewKey(), Identity{Cell: founder.Cell(), ID: NewID(), Name: "web", Role: RoleClient}
	cert := must(a.Sign(id, key.Public()))
	if c := must(NewCredentials(founder.Certificate(), cert, key, nil)); c.Identity != id || c.Fingerprint() != founder.Fingerprint() {
		t.Errorf("got %+v, want %+v", c.Identity, id)
	}
	_, err := NewCredentials(a.Certificate(), cert, NewKey(), nil)
	wantError(t, err, "key does not belong")
	_, err = NewCredentials(must(NewAuthority()).Certificate(), cert, key, nil)
	wantError(t, err, "not from the authority")
	_, err = a.Sign(id, []byte("junk"))
	wantError(t, err, "Ed25519")
	_, err = a.Sign(Identity{ID: "1", Name: "root@db1", Role: RoleClient}, key.Public())
	wantError(t, err, "cannot contain @")
	_, err = a.Sign(Identity{ID: "1", Name: "web", Role: "king"}, key.Public())
	wantError(t, err, "unknown role")
}

func TestCredentialsSurviveEditors(t *testing.T) {
	want := issue(must(NewAuthority()), RoleAdmin)
	text := string(want.Marshal())
	for name, saved := range map[string]string{
		"clean":           text,
		"BOM and CRLF":    byteOrderMark + strings.ReplaceAll(text, "\n", "\r\n"),
		"no last newline": strings.TrimSpace(text),
		"indented":        "  " + strings.ReplaceAll(text, "\n", "\n  "),
		"blank lines":     "\n\n" + text + "\n\n",
	} {
		path := filepath.Join(t.TempDir(), "credentials")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := LoadCredentials(path)
		if err != nil || got.Identity != want.Identity || !reflect.DeepEqual(got.Addresses, testAddresses) || string(got.Marshal()) != text {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadCredentialsSayWhy(t *testing.T) {
	a := must(NewAuthority())
	text := string(issue(a, RoleClient).Marshal())
	for saved, want := range map[string]string{
		"":                  "not a Chubby credentials file",
		string(a.Marshal()): "not a Chubby credentials file",
		strings.Replace(text, "credentials 1", "credentials 2", 1): "upgrade",
		strings.Replace(text, "address ", "host ", 1):              "address HOST:PORT",
	} {
		_, err := ParseCredentials([]byte(saved))
		wantError(t, err, want)
	}
	for end := len("chubby-credentials 1"); end < len(text)-1; end++ {
		_, err := ParseCredentials([]byte(text[:end]))
		wantError(t, err, "cut short")
	}
}

func TestAMistypedAddressInCredentialsIsNamed(t *testing.T) {
	text := string(issue(must(NewAuthority()), RoleClient).Marshal())
	for _, address := range []string{"db1", "db1:7470,db2:7470"} {
		path := filepath.Join(t.TempDir(), "credentials")
		if err := os.WriteFile(path, []byte(strings.Replace(text, testAddresses[0], address, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := LoadCredentials(path)
		wantError(t, err, address+`" is not HOST:PORT`)
	}
}

func testInvitation(a *Authority) Invitation {
	return NewInvitation(a.Fingerprint(), testAddresses, RoleReplica, time.Now().Add(time.Hour))
}

func TestTokenSurvivesPasting(t *testing.T) {
	want := testInvitation(must(NewAuthority()))
	token := want.Token()
	for _, pasted := range []string{
		token, " " + token + "\r\n", byteOrderMark + token, token[:70] + "\n  " + token[70:],
		`"` + token + "\" \r\n", "'" + token + "'", "`" + token + "`.", "“" + token + "”", "<" + token + ">",
	} {
		if got, err := ParseInvitation(pasted); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", pasted, got, err)
		}
	}
}

func TestBadTokensSayWhy(t *testing.T) {
	token := testInvitation(must(NewAuthority())).Token()
	for bad, want := range map[string]string{"\n": "empty", "10.0.0.1:7470": "not an invitation", "chubby2" + token[7:]: "upgrade"} {
		_, err := ParseInvitation(bad)
		wantError(t, err, want)
	}
	for i := len("chubby1_"); i < len(token); i++ {
		typo := "A"
		if token[i] == 'A' {
			typo = "B"
		}
		for _, bad := range []string{token[:i], token[:i] + typo + token[i+1:]} {
			_, err := ParseInvitation(bad)
			wantError(t, err, "cut short or mistyped")
		}
	}
}

func FuzzParseCredentials(f *testing.F) {
	f.Add(issue(must(NewAuthority()), RoleClient).Marshal())
	f.Fuzz(func(t *testing.T, text []byte) {
		if c, err := ParseCredentials(text); err == nil {
			if again, err := ParseCredentials(c.Marshal()); err != nil || !bytes.Equal(again.Marshal(), c.Marshal()) {
				t.Fatalf("accepted credentials do not read back: %v", err)
			}
		}
	})
}

func FuzzParseAuthority(f *testing.F) {
	f.Add(must(NewAuthority()).Marshal())
	f.Fuzz(func(t *testing.T, text []byte) {
		if a, err := ParseAuthority(text); err == nil {
			if again, err := ParseAuthority(a.Marshal()); err != nil || !bytes.Equal(again.Marshal(), a.Marshal()) {
				t.Fatalf("an accepted authority does not read back: %v", err)
			}
		}
	})
}

func FuzzParseInvitation(f *testing.F) {
	f.Add(testInvitation(must(NewAuthority())).Token())
	f.Fuzz(func(t *testing.T, token string) {
		_, _ = decodeInvitation([]byte(token)) // which the checksum would shield
		if v, err := ParseInvitation(token); err == nil {
			if again, err := ParseInvitation(v.Token()); err != nil || !reflect.DeepEqual(again, v) {
				t.Fatalf("an accepted token does not read back: %v", err)
			}
		}
	})
}
