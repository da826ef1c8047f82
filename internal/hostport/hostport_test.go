package hostport

import "testing"

func TestAPortIsAddedOnlyWhereThereIsNone(t *testing.T) {
	for address, want := range map[string]string{
		"db1": "db1:7", "db1:9": "db1:9", "db1:": "db1:7", ":9": ":9", "": ":7", "10.0.0.1:0": "10.0.0.1:0",
		"fd00::1": "[fd00::1]:7", "[fd00::1]": "[fd00::1]:7", "[fd00::1]:9": "[fd00::1]:9", "fe80::1%eth0": "[fe80::1%eth0]:7",
	} {
		if got := WithPort(address, "7"); got != want {
			t.Errorf("%q: got %q, want %q", address, got, want)
		}
	}
}

func TestWildcards(t *testing.T) {
	for host, want := range map[string]bool{"": true, "0.0.0.0": true, "::": true, "::ffff:0.0.0.0": true, "::1": false, "db1": false} {
		if IsWildcard(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
}
