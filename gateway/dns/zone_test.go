package dns

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"chubby/internal/clock"
	"chubby/internal/wire"
)

// testZone serves some files, by their paths under /services, with the directories above them.
func testZone(files map[string]string) *responder {
	z := newZone(naming{"/services", "chubby."}, []netip.Addr{netip.MustParseAddr("127.0.0.1")})
	z.hasFiles, z.hasLocks, z.serial = true, true, 77
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path := "/services/" + name
		for dir := wire.Parent(path); dir != "/"; dir = wire.Parent(dir) {
			z.setFile(dir, endpoint{}, false)
		}
		e, usable := parseEndpoint([]byte(files[name]))
		z.setFile(path, e, usable)
	}
	return &responder{zone: z, ttl: 5}
}

func (r *responder) hold(name string, life time.Duration, notes ...string) {
	var endpoints []endpoint
	for _, note := range notes {
		if e, ok := parseEndpoint([]byte(note)); ok {
			endpoints = append(endpoints, e)
		}
	}
	r.zone.setLock("/services/"+name, endpoints, len(notes) > 1, clock.Now()+life)
}

func TestWhatCountsAsAnAddress(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.7":                     "10.0.0.7 0",
		"10.0.0.7:80":                  "10.0.0.7 80",
		"10.0.0.7:80\n":                "10.0.0.7 80",
		"\ufeff 10.0.0.7:80 \r\n":      "10.0.0.7 80",
		"2001:db8::7":                  "2001:db8::7 0",
		"2001:db8::":                   "2001:db8:: 0",
		"[2001:db8::7]":                "2001:db8::7 0",
		"[2001:DB8::7]:443":            "2001:db8::7 443",
		"[::ffff:10.0.0.7]:80":         "10.0.0.7 80",
		"DB.example.com":               "db.example.com. 0",
		"db.example.com.:5432":         "db.example.com. 5432",
		"db1:5432":                     "db1. 5432",
		strings.Repeat("a.", 127):      strings.Repeat("a.", 127) + " 0",
		strings.Repeat("a.", 128):      "",
		strings.Repeat("a", 64) + ":1": "",
	} {
		got := ""
		if e, ok := parseEndpoint([]byte(text)); ok && e.host != "" {
			got = fmt.Sprint(e.host, " ", e.port)
		} else if ok {
			got = fmt.Sprint(e.ip, " ", e.port)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{
		"", "\n", "enabled", "42", "1.2", "12:30", "10.0.0.256", "10.0.0.7:", "[::1]:", "10.0.0.7:0", "10.0.0.7:65536", "10.0.0.7:http", ":80",
		"0.0.0.0:80", "[::]:80", "fe80::1%eth0", "http://a.example", "a b.example", "a..example", "[a.example]", "é.example",
		"10.0.0.7:80\n10.0.0.8:80", `{"host":"a.example"}`,
	} {
		if e, ok := parseEndpoint([]byte(text)); ok {
			t.Errorf("%q counts as %+v", text, e)
		}
	}
}

func TestNamesOfPaths(t *testing.T) {
	label := strings.Repeat("x", 63)
	longest := strings.Repeat(label+"/", 3) + label[:54]
	for path, want := range map[string]string{
		"/s":                   "chubby.",
		"/s/Web/A":             "a.web.chubby.",
		"/s/web/a.example.com": "a.example.com.web.chubby.",
		"/s/a b/É\\":           `\195\137\\.a\ b.chubby.`,
		"/s/" + label:          label + ".chubby.",
		"/s/" + label + "x":    "",
		"/s/" + longest:        label[:54] + "." + strings.Repeat(label+".", 3) + "chubby.",
		"/s/" + longest + "x":  "",
		"/s/.hidden":           "",
		"/s/a..b":              "",
		"/s/a./b":              "",
	} {
		if got := (naming{"/s", "chubby."}).nameOf(path); got != want {
			t.Errorf("%q is named %q, want %q", path, got, want)
		}
	}
	if got := (naming{"/", "chubby."}).nameOf("/a/b"); got != "b.a.chubby." {
		t.Errorf("under the root, /a/b is named %q", got)
	}
}

// describe lists what a zone has behind each name.
func describe(z *zone) (lines []string) {
	for name, n := range z.nodes {
		lines = append(lines, fmt.Sprint(name, n.uses, n.paths, len(n.locks)))
		for i, r := range []*records{n.files, n.holders} {
			for j, s := range []*set{&r.v4, &r.v6, &r.hosts, &r.services} {
				for place, m := range s.members {
					lines = append(lines, fmt.Sprint(name, i, j, m.endpoint, m.count, s.find(m.endpoint) == place))
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestAnyHistoryOfChangesGivesTheZoneOfItsEnd(t *testing.T) {
	paths := []string{"web", "WEB", "web/a", "web/A", "a.web", "web/.b", "db/x/y", "y.x.db"}
	texts := []string{"none", "[::1]:1", "h.example", "h.example:1", "10.0.0.1"}
	for i := range 3 * indexedFrom {
		paths, texts = append(paths, fmt.Sprint("web/", i)), append(texts, fmt.Sprintf("10.0.0.%d:%d", i/2, 1+i%2))
	}
	rapid.Check(t, func(t *rapid.T) {
		changed, fresh := testZone(nil), testZone(nil)
		files, locks := map[string]string{}, map[string][]string{}
		put := func(r *responder, name, text string) {
			e, usable := parseEndpoint([]byte(text))
			r.zone.setFile("/services/"+name, e, usable)
		}
		for range 150 {
			switch name := rapid.SampledFrom(paths).Draw(t, "path"); rapid.IntRange(0, 4).Draw(t, "step") {
			case 0, 1:
				files[name] = rapid.SampledFrom(texts).Draw(t, "text")
				put(changed, name, files[name])
			case 2:
				delete(files, name)
				changed.zone.removeFile("/services/" + name)
			case 3:
				locks[name] = rapid.SliceOfN(rapid.SampledFrom(texts), 1, 3).Draw(t, "notes")
				changed.hold(name, time.Hour, locks[name]...)
			case 4:
				delete(locks, name)
				changed.zone.removeLock("/services/" + name)
			}
		}
		for name, text := range files {
			put(fresh, name, text)
		}
		for name, notes := range locks {
			fresh.hold(name, time.Hour, notes...)
		}
		if got, want := describe(changed.zone), describe(fresh.zone); !slices.Equal(got, want) {
			t.Fatalf("the zone has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		for name := range changed.zone.nodes {
			checkTargets(t, changed, changed.ask(t, name, dns.TypeSRV))
		}
	})
}

func crowd(members int) map[string]string {
	files := map[string]string{}
	for i := range members {
		files[fmt.Sprint("web/m", i)] = fmt.Sprintf("10.0.%d.%d:80", i/256, i%256)
	}
	return files
}

func TestChangesAndQueriesCostNoMoreInACrowd(t *testing.T) {
	e, _ := parseEndpoint([]byte("10.9.9.9:80"))
	packet, _ := question("web.chubby.", dns.TypeSRV).Pack()
	allocations := func(members int) float64 {
		r := testZone(crowd(members))
		return testing.AllocsPerRun(50, func() {
			r.zone.setFile("/services/web/new", e, true)
			r.respond(packet, overNetworkUDP, nil)
			r.zone.removeFile("/services/web/new")
		})
	}
	if few, many := allocations(100), allocations(10_000); many > 1.5*few {
		t.Errorf("%v allocations among 10,000 members, and %v among 100", many, few)
	}
}

func BenchmarkMemberComesAndGoes(b *testing.B) {
	e, _ := parseEndpoint([]byte("10.9.9.9:80"))
	for _, members := range []int{10, 10_000} {
		b.Run(fmt.Sprint(members), func(b *testing.B) {
			for z := testZone(crowd(members)).zone; b.Loop(); {
				z.setFile("/services/web/new", e, true)
				z.removeFile("/services/web/new")
			}
		})
	}
}
