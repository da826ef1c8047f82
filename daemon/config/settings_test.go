package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"chubby/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadText(text string) (Settings, error) { return Parse("chubby.toml", []byte(text)) }

// changedSettings has no default in it.
func changedSettings() Settings {
	return Settings{
		Listen: "[::]:1", Advertise: "db-1.example:2", Seeds: Addresses{"a", "[fd00::1]:3"}, Socket: "C:\\it's \"odd\"\nquota = 1", SocketGroup: "g",
		FailoverTimeout: Duration(1500 * time.Microsecond), ReplaceVoterAfter: Duration(time.Hour), Quota: 1e9, SnapshotAfter: 1025,
		VerifyEvery: Duration(48 * time.Hour), Metrics: ":9", LogLevel: "warn", LogFormat: "json",
		SecretFile: "/etc/secret", Expect: 3, Agent: true, ForgetAgentAfter: Duration(time.Hour),
	}
}

func TestSettingsSurviveSaving(t *testing.T) {
	for _, want := range []Settings{Default(), changedSettings()} {
		saved, err := want.Marshal()
		must(t, err)
		if got, err := loadText(string(saved)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v (%v), want %+v", got, err, want)
		}
	}
}

func TestSavedSettingsSuitTheFirstRelease(t *testing.T) {
	settings := changedSettings()
	settings.ReplaceVoterAfter, settings.Quota = Duration(7*24*time.Hour), 3<<30
	known := strings.Fields("advertise failover_timeout listen log_format log_level metrics quota replace_voter_after seeds snapshot_after socket socket_group")
	defaults := Default()
	for i, option := range settings.Options() {
		fallback := defaults.Options()[i].Value.String()
		if option.Value.String() == fallback {
			t.Errorf("changedSettings leaves %s at its default", option.Key)
		}
		if !slices.Contains(known, option.Key) { // a later setting is saved only if it has been changed
			must(t, option.Value.Set(fallback))
		}
	}
	saved, err := settings.Marshal()
	must(t, err)
	var values map[string]any
	must(t, toml.Unmarshal(saved, &values))
	if got := slices.Sorted(maps.Keys(values)); !slices.Equal(got, known) {
		t.Errorf("the file has the keys %q; the first release knows %q", got, known)
	}
	if values["replace_voter_after"] != "168h0m0s" || values["quota"] != "3GiB" {
		t.Errorf("the first release does not know the units in %v", values)
	}
}

func TestVerifyEveryHasAFloor(t *testing.T) {
	for value, ok := range map[string]bool{"100ms": true, "99ms": false, "0": false} {
		settings, err := loadText("verify_every = '" + value + "'")
		must(t, err)
		if err := settings.Check(); (err == nil) != ok {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestTheCommentedDefaultsAreTheDefaults(t *testing.T) {
	want := Default()
	saved, err := want.Marshal()
	must(t, err)
	text := string(saved)
	for _, key := range want.keys() {
		if !strings.Contains(text, "# "+key+" = ") {
			t.Errorf("the file does not offer %s", key)
		}
		text = strings.Replace(text, "# "+key+" = ", key+" = ", 1)
	}
	if got, err := loadText(text); err != nil || !got.Equal(want) {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	got, err := loadText("\uFEFF# saved on Windows\r\nfailover_timeout = 0.5\r\nreplace_voter_after = 60\r\nquota = \"1.5 gib\"\r\nsnapshot_after = 1_000_000\r\nlog_level = \"WARN\"\r\n")
	want := Default()
	want.FailoverTimeout, want.ReplaceVoterAfter = Duration(500*time.Millisecond), Duration(time.Minute)
	want.Quota, want.SnapshotAfter, want.LogLevel = 3<<29, 1e6, "warn"
	if err != nil || !got.Equal(want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}

func TestABadSettingNamesItsLine(t *testing.T) {
	for _, line := range []string{
		`lisen = "a"`, `name = "other"`, `[listen]`, `listen = "a b"`, `listen = "a:70000"`, `listen = 7470`, `listen = "http://a:1"`,
		`seeds = ["a", "b:c"]`, `seeds = 1`, `quota = "lots"`, `quota = 0`, `quota = -1`, `failover_timeout = "soon"`, `failover_timeout = -1`,
		`log_level = "loud"`, `log_format = "xml"`, `socket = "unclosed`, `socket = true`, `listen = ["a"]`,
		`replace_voter_after = "1h30"`,
	} {
		_, err := loadText("# one\n\n" + line + "\n")
		if wire.CodeOf(err) != wire.Code_INVALID_ARGUMENT || !strings.Contains(err.Error(), "line 3:") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestBadSyntaxSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"listen = 0.0.0.0:7470": "key = 'value'",
		"log_level = “debug”":   "plain quotes",
		"\xff\xfe#\x00\n\x00":   "save it as UTF-8",
	} {
		if _, err := loadText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	s := Default()
	err := s.ApplyEnvironment(func(name string) string { return map[string]string{"CHUBBY_LOG_LEVEL": "loud"}[name] })
	if err == nil || !strings.Contains(err.Error(), "CHUBBY_LOG_LEVEL") {
		t.Errorf("got %v", err)
	}
}
