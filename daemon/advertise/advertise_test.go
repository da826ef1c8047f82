package advertise

import (
	"testing"

	"chubby/daemon/config"
)

func TestTheAdvertisedAddress(t *testing.T) {
	for _, test := range []struct {
		listen, advertise config.Address
		want              string // empty for a refusal
	}{
		{"10.0.0.1", "", "10.0.0.1:7470"},
		{"fd00::1", "", "[fd00::1]:7470"},
		{"db1:9", "", "db1:9"},
		{"0.0.0.0:9", "db1", "db1:9"},
		{":9", "db1:10", "db1:10"},
		{"0.0.0.0:9", "", "127.0.0.1:9"}, // the way to the peer
		{"[::]:9", "0.0.0.0", ""},
		{"10.0.0.1:9", ":9", ""},
		{"10.0.0.1:9", "db1:0", ""},
	} {
		got, err := Choose(config.Settings{Listen: test.listen, Advertise: test.advertise}, []string{"127.0.0.1:1"})
		if got != test.want || (err != nil) != (test.want == "") {
			t.Errorf("%+v: got %q (%v)", test, got, err)
		}
	}
}

func TestLoopbackIsNotAdvertisedToOtherHosts(t *testing.T) {
	for _, test := range []struct {
		advertised, peer string
		allowed          bool
	}{
		{"127.0.0.1:1", "127.0.0.2:1", true},
		{"192.0.2.1:1", "192.0.2.2:1", true},
		{"127.0.1.1:1", "192.0.2.2:1", false},
		{"[::1]:1", "192.0.2.2:1", false},
		{"localhost:1", "192.0.2.2:1", false},
	} {
		if err := CheckReachable(t.Context(), test.advertised, []string{test.peer}); (err == nil) != test.allowed {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
