package client

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chubby/internal/local"
	"chubby/internal/pki"
)

func TestAddressesAsPeopleWriteThem(t *testing.T) {
	for list, want := range map[string]string{
		"a":                 "a:7470",
		"a:1, b ,c:3,":      "a:1 b:7470 c:3",
		"a:1\r\nb:2\tc":     "a:1 b:2 c:7470",
		"::1,[::2],[::3]:4": "[::1]:7470 [::2]:7470 [::3]:4",
	} {
		if got, err := parseAddresses(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gives %q, %v; want %q", list, got, err, want)
		}
	}
	for _, list := range []string{"a:", ":1", "a:0", "a:port", "a:65536", "a:1:2", "http://a:1", "/run/chubby.sock", "a,unix:/s", "[]"} {
		if got, err := parseAddresses(list); !errors.Is(err, ErrInvalidArgument) {
			t.Errorf("%q gives %q, %v", list, got, err)
		}
	}
}

func credentialsFor(t *testing.T, address string) string {
	authority, err := pki.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	key := pki.NewKey()
	certificate, err := authority.Sign(pki.Identity{ID: pki.NewID(), Name: "app", Role: pki.RoleClient}, key.Public())
	if err != nil {
		t.Fatal(err)
	}
	credentials, err := pki.NewCredentials(authority.Certificate(), certificate, key, []string{address})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(path, credentials.Marshal(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOptionsBeatTheEnvironmentWhichBeatsTheCredentials(t *testing.T) {
	given, ambient, socket := credentialsFor(t, "given:1"), credentialsFor(t, "ambient:1"), local.DataAddress(t.TempDir())
	for _, c := range []struct {
		cell, credentials, envCell, envCredentials string
		want                                       string
		wantErr                                    error
	}{
		{envCredentials: ambient + "\r\n", want: "ambient:1"},
		{credentials: given, envCredentials: ambient, want: "given:1"},
		{envCell: " env:1\n", envCredentials: ambient, want: "env:1"},
		{credentials: given, envCell: "env:1", want: "env:1"},
		{cell: "option:1", envCell: "env:1", envCredentials: ambient, want: "option:1"},
		{envCell: socket, envCredentials: ambient, want: socket},
		{credentials: given, envCell: socket, want: "given:1"}, // a socket would ignore them
		{cell: socket, envCredentials: "missing", want: socket},
		{cell: " ", envCell: socket, wantErr: ErrInvalidArgument},
		{cell: "option:1", wantErr: ErrPermissionDenied},
		{credentials: given + ".missing", envCredentials: ambient, wantErr: ErrInvalidArgument},
	} {
		env := map[string]string{"CHUBBY_CELL": c.envCell, "CHUBBY_CREDENTIALS": c.envCredentials}
		e, err := findEndpoints(Options{Cell: c.cell, Credentials: c.credentials, Getenv: func(name string) string { return env[name] }})
		if !errors.Is(err, c.wantErr) || err == nil && strings.Join(e.all(), " ") != c.want {
			t.Errorf("%+v gives %+v, %v", c, e, err)
		}
	}
}

func TestASocketIsNoPartOfAList(t *testing.T) {
	existing := filepath.Join(t.TempDir(), "a,b")
	if err := os.WriteFile(existing, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for cell, isList := range map[string]bool{
		"unix:/s,db1": true, "unix:/s, db1:7470,10.0.0.2": true, "unix:/a,unix:/b": true, "pipe:chubby,db1": true, "db1,unix:/s": true,
		"unix:/a,b/chubby.sock": false, "unix:" + existing: false,
	} {
		e, err := findEndpoints(Options{Cell: cell, Getenv: func(string) string { return "" }})
		refused := errors.Is(err, ErrInvalidArgument) && strings.Contains(err.Error(), "part of a list")
		if refused != isList || !isList && (err != nil || e.all()[0] != cell) {
			t.Errorf("%q gives %+v, %v", cell, e, err)
		}
	}
}
