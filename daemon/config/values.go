package config

import (
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"chubby/internal/hostport"
)

// Value is a setting that can be given as text. It also serves as a command-line flag.
type Value interface {
	Set(text string) error
	String() string
	Type() string
}

// Text is any string.
type Text string

func (t *Text) Set(text string) error { *t = Text(text); return nil }
func (t *Text) String() string        { return string(*t) }
func (t *Text) Type() string          { return "string" }

// Count is a number of hosts.
type Count uint8

func (c *Count) Set(text string) error {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8)
	if err != nil {
		return fmt.Errorf("%q is no number of hosts; write one such as 3", text)
	}
	*c = Count(number)
	return nil
}

func (c *Count) String() string { return strconv.Itoa(int(*c)) }
func (c *Count) Type() string   { return "number" }

// Switch is true or false. As a flag it needs no value.
type Switch bool

func (s *Switch) Set(text string) error {
	on, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("%q is neither true nor false", text)
	}
	*s = Switch(on)
	return nil
}

func (s *Switch) String() string { return strconv.FormatBool(bool(*s)) }
func (s *Switch) Type() string   { return "bool" }

// Address is HOST:PORT, HOST alone, or empty.
type Address string

func (a *Address) Set(text string) error {
	text = strings.TrimSpace(text)
	host, port := hostport.Split(text, "")
	if _, ok := hostport.ParsePort(port); port != "" && !ok || !hostport.IsIP(host) && !isHostName(host) {
		return fmt.Errorf("%q is no address; write HOST:PORT, such as 10.0.0.7:7470 or [fd00::7]:7470", text)
	}
	*a = Address(text)
	return nil
}

// isHostName is true of "", and false of a bare number, which is a port that was given without its colon.
func isHostName(host string) bool {
	inName := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-._", r) }
	_, notNumber := strconv.Atoi(host)
	return strings.TrimFunc(host, inName) == "" && notNumber != nil
}

func (a *Address) String() string { return string(*a) }
func (a *Address) Type() string   { return "host:port" }

// Addresses is a list, written with commas outside the settings file.
type Addresses []Address

func (l *Addresses) Set(text string) error {
	var list Addresses
	for _, item := range hostport.Fields(text) {
		var a Address
		if err := a.Set(item); err != nil {
			return err
		}
		list = append(list, a)
	}
	*l = list
	return nil
}

func (l *Addresses) String() string {
	items := make([]string, len(*l))
	for i, a := range *l {
		items[i] = string(a)
	}
	return strings.Join(items, ",")
}

func (l *Addresses) Type() string { return "host:port,..." }

// Duration is written as 500ms, 12s, 1h30m, 7d or a bare number of seconds.
type Duration time.Duration

func (d *Duration) Set(text string) error {
	parsed, ok := parseDuration(strings.TrimSpace(text))
	if !ok {
		return fmt.Errorf("%q is no duration; write 500ms, 12s, 10m, 1h, 7d or a number of seconds", text)
	}
	*d = Duration(parsed)
	return nil
}

var (
	spacesAtUnit = regexp.MustCompile(`\s*(\pL+)\s*`)
	leadingDays  = regexp.MustCompile(`^([\d.]+)d(\d.*)?$`)
)

// parseDuration adds to time.ParseDuration bare seconds, days of 24 hours, and spaces around a unit.
func parseDuration(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		nanoseconds := math.Round(seconds * 1e9)
		return time.Duration(nanoseconds), nanoseconds >= 0 && nanoseconds < math.MaxInt64
	}
	text = spacesAtUnit.ReplaceAllString(text, "$1")
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		text = strings.Repeat(parts[1]+"h", 24) + parts[2] // ParseDuration adds them up, and notices an overflow
	}
	parsed, err := time.ParseDuration(text)
	return parsed, err == nil && parsed >= 0
}

// String writes no days, so that the first release can read a saved value.
func (d *Duration) String() string { return time.Duration(*d).String() }
func (d *Duration) Type() string   { return "duration" }

// Size is a positive number of bytes, written bare or with a unit: 512MiB, 2Gi, 2GB.
type Size uint64

type sizeUnit struct {
	name  string
	bytes uint64
}

var sizeUnits = []sizeUnit{
	{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10},
	{"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"KB", 1e3}, {"", 1},
	{"Ti", 1 << 40}, {"Gi", 1 << 30}, {"Mi", 1 << 20}, {"Ki", 1 << 10},
	{"T", 1 << 40}, {"G", 1 << 30}, {"M", 1 << 20}, {"K", 1 << 10}, {"B", 1},
}

func (s *Size) Set(text string) error {
	text = strings.TrimSpace(text)
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	i := slices.IndexFunc(sizeUnits, func(u sizeUnit) bool { return strings.EqualFold(u.name, text[len(digits):]) })
	if err == nil && i >= 0 {
		if bytes := number * float64(sizeUnits[i].bytes); bytes >= 1 && bytes < math.MaxInt64 {
			*s = Size(bytes)
			return nil
		}
	}
	return fmt.Errorf("%q is no size; write 512MiB, 2GiB or a positive number of bytes", text)
}

func (s *Size) String() string {
	unit := sizeUnits[slices.IndexFunc(sizeUnits, func(u sizeUnit) bool { return uint64(*s)%u.bytes == 0 })]
	return fmt.Sprint(uint64(*s)/unit.bytes, unit.name)
}

func (s *Size) Type() string { return "size" }

// LogLevel is debug, info, warn or error.
type LogLevel string

func (l *LogLevel) Set(text string) error { return choose(l, text, "debug", "info", "warn", "error") }
func (l *LogLevel) String() string        { return string(*l) }
func (l *LogLevel) Type() string          { return "level" }

// Level implements slog.Leveler.
func (l LogLevel) Level() (level slog.Level) {
	_ = level.UnmarshalText([]byte(l)) // leaves info, for an empty one
	return level
}

// LogFormat is text or json.
type LogFormat string

func (f *LogFormat) Set(text string) error { return choose(f, text, "text", "json") }
func (f *LogFormat) String() string        { return string(*f) }
func (f *LogFormat) Type() string          { return "format" }

func choose[T ~string](value *T, text string, choices ...string) error {
	if !slices.Contains(choices, strings.ToLower(text)) {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
	*value = T(strings.ToLower(text))
	return nil
}
