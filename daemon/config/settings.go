// Package config is a member's settings: what they are, their defaults, and how they are written in the file,
// the environment and flags. Settings.Options is the one table from which all three come.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"chubby/daemon/consensus"
	"chubby/internal/wire"
)

// Settings are what an operator may change between two runs of a member. Options describes each.
type Settings struct {
	Listen            Address
	Advertise         Address
	Seeds             Addresses
	SecretFile        Text
	Expect            Count
	Agent             Switch
	Socket            Text
	SocketGroup       Text
	FailoverTimeout   Duration
	ReplaceVoterAfter Duration
	ForgetAgentAfter  Duration
	Quota             Size
	SnapshotAfter     Size
	VerifyEvery       Duration
	Metrics           Address
	LogLevel          LogLevel
	LogFormat         LogFormat

	Name    string        // for the member that a secret makes in an empty folder; empty for the host's
	Reloads <-chan Reload // for a running member to take; may be nil
	LogTo   io.Writer     // in place of standard error; each record is one Write
}

// Default returns the settings of a member that has been given none. They keep it off the network.
func Default() Settings {
	return Settings{
		Listen:            "127.0.0.1:" + wire.DefaultPort,
		FailoverTimeout:   Duration(consensus.DefaultFailoverTimeout),
		ReplaceVoterAfter: Duration(10 * time.Minute),
		ForgetAgentAfter:  Duration(72 * time.Hour),
		Quota:             wire.DefaultQuotaBytes,
		SnapshotAfter:     consensus.DefaultSnapshotBytes,
		VerifyEvery:       Duration(5 * time.Minute),
		LogLevel:          "info",
		LogFormat:         "text",
	}
}

// Option is one setting, under its three names.
type Option struct {
	Key     string // in the file
	Summary string // one line
	Detail  string // the trade-off
	Value   Value  // points into the Settings
}

// Flag returns the option's name on the command line, without dashes in front.
func (o Option) Flag() string { return strings.ReplaceAll(o.Key, "_", "-") }

// Variable returns the option's name in the environment.
func (o Option) Variable() string { return "CHUBBY_" + strings.ToUpper(o.Key) }

// Options lists the settings, in the order of the file.
func (s *Settings) Options() []Option {
	return []Option{
		{"listen", "the address for clients and other members, TCP and UDP",
			"Loopback keeps the member off the network; 0.0.0.0 is every interface.", &s.Listen},
		{"advertise", "the address at which others reach this member",
			"Empty means the listening address. Set it behind NAT, or on a host with several networks.", &s.Advertise},
		{"seeds", "addresses of other members, beside those that this one remembers",
			"With a secret, list every replica. Otherwise one is enough, and is needed only when all the others have moved.", &s.Seeds},
		{"secret_file", "the file from chubby secret, by which an empty folder founds or joins the cell at the seeds",
			"Empty means that the member is made by init or join.", &s.SecretFile},
		{"expect", "how many empty replicas must answer at the seeds before they found a cell",
			"With 0, this host only ever joins.", &s.Expect},
		{"agent", "have the secret make an agent, and not a replica", "An agent stores nothing.", &s.Agent},
		{"socket", "the local socket (a named pipe on Windows) for this host's programs",
			"Empty means one that belongs to the data folder.", &s.Socket},
		{"socket_group", "the group whose users may use the local socket",
			"Empty admits only the daemon's own user and root.", &s.SocketGroup},
		{"failover_timeout", "how long the master may be silent before it is replaced",
			"Raise it on every replica if slow links or disks cause needless elections. Safety never depends on it.", &s.FailoverTimeout},
		{"replace_voter_after", "how long a voter may be out of reach before a standby takes its vote",
			"Shorter restores the margin of failures sooner; longer rides out a reboot.", &s.ReplaceVoterAfter},
		{"forget_agent_after", "how long an agent that joined by the secret may be away before the cell forgets it",
			"The master's value counts. A forgotten agent that comes back joins again by itself.", &s.ForgetAgentAfter},
		{"quota", "the most data that the cell stores",
			"The master's value counts. Every replica holds all of the data in memory.", &s.Quota},
		{"snapshot_after", "how much log is written between snapshots",
			"More means fewer snapshots, more disk and a slower start.", &s.SnapshotAfter},
		{"verify_every", "how often the replicas compare their states",
			"Each comparison reads all of the data on every replica, in the background.", &s.VerifyEvery},
		{"metrics", "the HTTP address for /metrics, /livez and /readyz",
			"Empty means none. It asks for no credentials, so prefer loopback: 127.0.0.1:7471.", &s.Metrics},
		{"log_level", "the least that is logged: debug, info, warn or error",
			"At info, a healthy member logs only elections, changes of membership, administrative acts and sessions that fail.", &s.LogLevel},
		{"log_format", "the form of the log: text or json", "The log goes to standard error.", &s.LogFormat},
	}
}

// Parse reads a settings file, whose path is for messages. What it does not say has its default.
func Parse(path string, text []byte) (Settings, error) { return Default().Overlaid(path, text) }

// Overlaid is Parse with s in place of the defaults.
func (s Settings) Overlaid(path string, text []byte) (Settings, error) {
	if line, err := s.parse(bytes.TrimPrefix(text, []byte("\uFEFF"))); err != nil {
		return s, invalid("%s, line %d: %s", path, line, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return s, nil
}

// parse decodes into a map, and gives each value to its Set. Decoding into the struct would skip Set for a
// bare number, so that failover_timeout = 1 would be a nanosecond.
func (s *Settings) parse(text []byte) (line int, err error) {
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = bad.Position()
		}
		if !utf8.Valid(text) {
			return line, errors.New("the file is not UTF-8 text; save it as UTF-8")
		}
		return line, fmt.Errorf("%w; write each setting once, as key = 'value', with plain quotes and spaces", err)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := s.set(key, values[key]); err != nil {
			start := regexp.MustCompile(`(?m)^[ \t\["']*` + regexp.QuoteMeta(key) + `[ \t"']*[=.\]]`).FindIndex(text)
			return 1 + bytes.Count(text[:append(start, 0)[0]], []byte("\n")), err
		}
	}
	return 0, nil
}

func (s *Settings) set(key string, value any) error {
	i := slices.Index(s.keys(), key)
	if i < 0 {
		return fmt.Errorf("there is no setting %q; the settings are %s", key, strings.Join(s.keys(), ", "))
	}
	setting := s.Options()[i].Value
	switch value := value.(type) {
	case string, int64, float64:
		return setting.Set(fmt.Sprint(value))
	case bool:
		if _, isSwitch := setting.(*Switch); isSwitch {
			return setting.Set(fmt.Sprint(value))
		}
	case []any:
		if _, isList := setting.(*Addresses); isList {
			return setting.Set(strings.TrimSpace(fmt.Sprintln(value...)))
		}
	}
	return fmt.Errorf("write %s = \"VALUE\"", key)
}

func (s *Settings) keys() (keys []string) {
	for _, option := range s.Options() {
		keys = append(keys, option.Key)
	}
	return keys
}

// ApplyEnvironment overrides the settings whose variables are set and not empty.
func (s *Settings) ApplyEnvironment(getenv func(string) string) error {
	for _, option := range s.Options() {
		if text := strings.TrimSpace(getenv(option.Variable())); text != "" {
			if err := option.Value.Set(text); err != nil {
				return invalid("%s: %v", option.Variable(), err)
			}
		}
	}
	return nil
}

// Marshal returns the settings file. Defaults are written as comments, so an older build can read a file
// that leaves the newer settings alone.
func (s Settings) Marshal() ([]byte, error) {
	var text bytes.Buffer
	text.WriteString("# The settings of this Chubby member, read when it starts, and in part again at SIGHUP.\n" +
		"# A flag (--log-level) beats the environment (CHUBBY_LOG_LEVEL), which beats this file.\n" +
		"# The member's name is not here: it is part of its certificate, and never changes.\n")
	defaults := Default()
	standard := defaults.Options()
	for i, option := range s.Options() {
		fmt.Fprintf(&text, "\n# %s%s.\n# %s\n", strings.ToUpper(option.Summary[:1]), option.Summary[1:], option.Detail)
		if option.Value.String() == standard[i].Value.String() {
			text.WriteString("# ")
		}
		var value any = option.Value.String()
		if list, ok := option.Value.(*Addresses); ok {
			value = append(Addresses{}, *list...)
		}
		if err := toml.NewEncoder(&text).Encode(map[string]any{option.Key: value}); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// Check refuses values that are well formed, but out of range or at odds with each other.
func (s Settings) Check() error {
	switch timeout := time.Duration(s.FailoverTimeout); {
	case s.Listen == "":
		return invalid("listen cannot be empty; give HOST:PORT, such as 0.0.0.0:%s", wire.DefaultPort)
	case timeout < minFailoverTimeout || timeout > maxFailoverTimeout:
		return invalid("a failover_timeout of %v is out of range; choose %v to %v", timeout, minFailoverTimeout, maxFailoverTimeout)
	case s.ReplaceVoterAfter < s.FailoverTimeout:
		return invalid("replace_voter_after (%v) cannot be shorter than failover_timeout (%v)", &s.ReplaceVoterAfter, timeout)
	case time.Duration(s.ForgetAgentAfter) < time.Second:
		return invalid("a forget_agent_after of %v is too short; choose at least 1s", &s.ForgetAgentAfter)
	case s.SecretFile == "" && (s.Expect > 0 || bool(s.Agent)):
		return invalid("--expect and --agent need --secret-file; make one with `chubby secret`")
	case time.Duration(s.VerifyEvery) < minVerifyEvery:
		return invalid("a verify_every of %v is too short; choose at least %v", &s.VerifyEvery, minVerifyEvery)
	}
	return nil
}

const (
	minFailoverTimeout = 20 * time.Millisecond
	maxFailoverTimeout = time.Minute
	minVerifyEvery     = 100 * time.Millisecond
)

func invalid(format string, args ...any) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, format, args...)
}

// Equal reports whether every option has the same value.
func (s Settings) Equal(other Settings) bool {
	return len(s.Differing(other)) == 0
}
