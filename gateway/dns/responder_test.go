package dns

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"chubby/internal/clock"
)

// tester is a test, a fuzz target or a property.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

func (r *responder) exchange(t tester, query *dns.Msg, over transport) (reply *dns.Msg, bytes int) {
	t.Helper()
	packet, err := query.Pack()
	if err != nil {
		t.Fatalf("%v", err)
	}
	packet, reply = r.respond(packet, over, nil), new(dns.Msg)
	if err := reply.Unpack(packet); err != nil || reply.Id != query.Id || !reply.Response || reply.RecursionAvailable {
		t.Fatalf("%v\ngets\n%v\n%v", query, reply, err)
	}
	return reply, len(packet)
}

func (r *responder) ask(t tester, name string, qtype uint16) *dns.Msg {
	t.Helper()
	reply, _ := r.exchange(t, question(name, qtype), overTCP)
	return reply
}

// brief gives a reply's code and its sections, each in order of text.
func brief(m *dns.Msg) string {
	text := dns.RcodeToString[m.Rcode]
	for i, section := range [][]dns.RR{m.Answer, m.Ns, m.Extra} {
		var lines []string
		for _, rr := range section {
			if rr.Header().Rrtype == dns.TypeSOA && i == 1 {
				lines = append(lines, "SOA")
			} else {
				lines = append(lines, strings.NewReplacer("\tIN\t", " ", "\t", " ").Replace(rr.String()))
			}
		}
		if slices.Sort(lines); len(lines) > 0 {
			text += []string{": ", " / ", " + "}[i] + strings.Join(lines, ", ")
		}
	}
	return text
}

func (r *responder) expect(t *testing.T, cases map[string]string) {
	t.Helper()
	for asked, want := range cases {
		qtype, name, _ := strings.Cut(asked, " ")
		reply := r.ask(t, name+".", dns.StringToType[qtype])
		if got := brief(reply); got != want {
			t.Errorf("%s\n got %s\nwant %s", asked, got, want)
		}
		if ours := reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError; reply.Authoritative != ours {
			t.Errorf("%s has AA %v", asked, reply.Authoritative)
		}
		checkTargets(t, r, reply)
	}
}

// checkTargets holds each address in the additional section against what its name resolves to.
func checkTargets(t tester, r *responder, reply *dns.Msg) {
	t.Helper()
	for _, rr := range reply.Extra {
		if h := rr.Header(); h.Rrtype != dns.TypeOPT {
			if got := r.ask(t, h.Name, h.Rrtype).Answer; len(got) != 1 || got[0].String() != rr.String() {
				t.Fatalf("the additional section has %v, but that name gives %v", rr, got)
			}
		}
	}
}

const (
	noData = "NOERROR / SOA"
	noName = "NXDOMAIN / SOA"
)

func sampleZone() *responder {
	r := testZone(map[string]string{
		"web/a": "10.0.0.1:80", "web/b": "[2001:db8::2]:81", "web/c": "10.0.0.1:82", "web/d": "10.0.0.4", "web/notes": "hello",
		"eu/cache/a": "10.0.1.1:6379",
		"twins/a":    "10.0.2.1:1", "twins/A": "10.0.2.2:2",
		"odd/h.example.com": "10.0.3.1:1", "odd/10.0.3.2:2": "10.0.3.2:2", "odd/" + strings.Repeat("x", 64): "10.0.3.3:3",
		"ext/a": "DB.example.com:5432", "mixed/a": "db.example.com:1", "mixed/b": "10.0.4.1:2",
		"alias": "a.web.chubby", "dangling": "gone.chubby", "loop": "loop.chubby", "writer": "primary.db.chubby",
	})
	r.hold("db/primary", time.Hour, "10.0.5.1:5432")
	r.hold("db/readers", time.Hour, "10.0.5.2:1", "10.0.5.3:2")
	r.hold("db/job", time.Hour, "")
	r.hold("web/a", time.Hour, "10.9.9.9")
	r.hold("web/notes", time.Hour, "10.9.9.9")
	r.hold("web/leader", time.Hour, "10.0.0.9")
	return r
}

func TestFiles(t *testing.T) {
	web := func(owner string) string {
		return fmt.Sprintf("NOERROR: %[1]s 5 SRV 1 1 80 a.web.chubby., %[1]s 5 SRV 1 1 81 b.web.chubby., %[1]s 5 SRV 1 1 82 c.web.chubby."+
			" + a.web.chubby. 5 A 10.0.0.1, b.web.chubby. 5 AAAA 2001:db8::2, c.web.chubby. 5 A 10.0.0.1", owner)
	}
	sampleZone().expect(t, map[string]string{
		"A web.chubby":              "NOERROR: web.chubby. 5 A 10.0.0.1, web.chubby. 5 A 10.0.0.4",
		"AAAA wEb.ChuBBy":           "NOERROR: wEb.ChuBBy. 5 AAAA 2001:db8::2",
		"SRV web.chubby":            web("web.chubby."),
		"SRV _web._tcp.chubby":      web("_web._tcp.chubby."),
		"SRV _http._UDP.web.chubby": web("_http._UDP.web.chubby."),
		"A a.web.chubby":            "NOERROR: a.web.chubby. 5 A 10.0.0.1",
		"SRV a.web.chubby":          "NOERROR: a.web.chubby. 5 SRV 1 1 80 a.web.chubby. + a.web.chubby. 5 A 10.0.0.1",
		"ANY a.web.chubby":          "NOERROR: a.web.chubby. 5 A 10.0.0.1",
		"ANY b.web.chubby":          "NOERROR: b.web.chubby. 5 AAAA 2001:db8::2",
		"A cache.eu.chubby":         "NOERROR: cache.eu.chubby. 5 A 10.0.1.1",
	})
}

func TestMissingNamesAndEmptyAnswers(t *testing.T) {
	sampleZone().expect(t, map[string]string{
		"AAAA a.web.chubby": noData, "TXT web.chubby": noData, "SRV d.web.chubby": noData, "A notes.web.chubby": noData,
		"A eu.chubby": noData, "ANY eu.chubby": noData, "A db.chubby": noData, "A job.db.chubby": noData, "A com.odd.chubby": noData,
		"A chubby": noData, "SOA web.chubby": noData, "NS web.chubby": noData,
		"A _tcp.chubby": noData, "A _tcp.web.chubby": noData, "A _web._tcp.chubby": noData,

		"A mail.chubby": noName, "A x.a.web.chubby": noName, "A x.primary.db.chubby": noName, "SRV _mail._tcp.chubby": noName,
		"A _tcp.mail.chubby": noName, "SRV _web._sctp.chubby": noName, "SRV web._tcp.chubby": noName, `A a\.web.chubby`: noName,
		"A addr-0a000009.web.chubby": noName, "A addr-0a0000.web.chubby": noName, "A *.web.chubby": noName,

		"A example.com": "REFUSED", "A notchubby": "REFUSED", `A web\.chubby`: "REFUSED", "NS ": "REFUSED",
		"AXFR chubby": "REFUSED", "IXFR chubby": "REFUSED",
	})
}

func TestApex(t *testing.T) {
	const soa = "NOERROR: Chubby. 5 SOA ns.chubby. hostmaster.chubby. 77 3600 600 86400 5"
	r := sampleZone()
	r.expect(t, map[string]string{
		"SOA Chubby": soa, "ANY Chubby": soa,
		"NS chubby": "NOERROR: chubby. 5 NS ns.chubby. + ns.chubby. 5 A 127.0.0.1",
	})
	if got := r.ask(t, "mail.chubby.", dns.TypeA).Ns[0].(*dns.SOA); got.Hdr.Name != "chubby." || got.Hdr.Ttl != 5 || got.Minttl != 5 {
		t.Errorf("a negative answer has %v", got)
	}
	testZone(map[string]string{"ns/a": "10.0.0.53"}).expect(t, map[string]string{"NS chubby": "NOERROR: chubby. 5 NS ns.chubby. + ns.chubby. 5 A 10.0.0.53"})
}

func TestFilesWhoseOwnNamesCannotBeTargets(t *testing.T) {
	sampleZone().expect(t, map[string]string{
		"A a.twins.chubby": "NOERROR: a.twins.chubby. 5 A 10.0.2.1, a.twins.chubby. 5 A 10.0.2.2",
		"SRV twins.chubby": "NOERROR: twins.chubby. 5 SRV 1 1 1 addr-0a000201.twins.chubby., twins.chubby. 5 SRV 1 1 2 addr-0a000202.twins.chubby." +
			" + addr-0a000201.twins.chubby. 5 A 10.0.2.1, addr-0a000202.twins.chubby. 5 A 10.0.2.2",
		"SRV odd.chubby": "NOERROR: odd.chubby. 5 SRV 1 1 1 h.example.com.odd.chubby., odd.chubby. 5 SRV 1 1 2 addr-0a000302.odd.chubby., odd.chubby. 5 SRV 1 1 3 addr-0a000303.odd.chubby." +
			" + addr-0a000302.odd.chubby. 5 A 10.0.3.2, addr-0a000303.odd.chubby. 5 A 10.0.3.3, h.example.com.odd.chubby. 5 A 10.0.3.1",
	})
}

func TestFilesThatHoldHostNames(t *testing.T) {
	sampleZone().expect(t, map[string]string{
		"A ext.chubby":       "NOERROR: ext.chubby. 0 CNAME db.example.com.",
		"AAAA a.ext.chubby":  "NOERROR: a.ext.chubby. 0 CNAME db.example.com.",
		"SRV ext.chubby":     "NOERROR: ext.chubby. 5 SRV 1 1 5432 db.example.com.",
		"A mixed.chubby":     "NOERROR: mixed.chubby. 5 A 10.0.4.1",
		"A alias.chubby":     "NOERROR: a.web.chubby. 5 A 10.0.0.1, alias.chubby. 0 CNAME a.web.chubby.",
		"CNAME alias.chubby": "NOERROR: alias.chubby. 0 CNAME a.web.chubby.",
		"AAAA alias.chubby":  "NOERROR: alias.chubby. 0 CNAME a.web.chubby. / SOA",
		"A dangling.chubby":  "NXDOMAIN: dangling.chubby. 0 CNAME gone.chubby. / SOA",
		"A loop.chubby":      "SERVFAIL",
	})
}

func TestHoldersAreNeverCachedNorNamedInDoubt(t *testing.T) {
	cases := map[string]string{
		"A primary.db.chubby":               "NOERROR: primary.db.chubby. 0 A 10.0.5.1",
		"A addr-0a000501.primary.db.chubby": "NOERROR: addr-0a000501.primary.db.chubby. 0 A 10.0.5.1",
		"A writer.chubby":                   "NOERROR: primary.db.chubby. 0 A 10.0.5.1, writer.chubby. 0 CNAME primary.db.chubby.",
		"SRV _pg._tcp.primary.db.chubby":    "NOERROR: _pg._tcp.primary.db.chubby. 0 SRV 1 1 5432 addr-0a000501.primary.db.chubby. + addr-0a000501.primary.db.chubby. 0 A 10.0.5.1",
	}
	sampleZone().expect(t, cases)
	sampleZone().expect(t, map[string]string{"A readers.db.chubby": "NOERROR: readers.db.chubby. 0 A 10.0.5.2, readers.db.chubby. 0 A 10.0.5.3"})

	for asked := range cases {
		cases[asked] = "SERVFAIL"
	}
	cases["A a.web.chubby"] = "NOERROR: a.web.chubby. 5 A 10.0.0.1"
	for _, doubt := range []func(*responder){
		func(r *responder) { r.hold("db/primary", 0, "10.0.5.1:5432") },
		func(r *responder) { r.zone.outOfReach = func() bool { return true } },
		func(r *responder) { r.zone.hasLocks = false },
	} {
		r := sampleZone()
		doubt(r)
		r.expect(t, cases)
	}
}

// A primary often takes its lock first, and sets its note when it is ready.
func TestWhatAHolderLacksIsNotCachedEither(t *testing.T) {
	r := sampleZone()
	for name, want := range map[string]uint32{"job.db.chubby.": 0, "primary.db.chubby.": 0, "a.web.chubby.": 5} {
		if soa := r.ask(t, name, dns.TypeAAAA).Ns[0].(*dns.SOA); soa.Hdr.Ttl != want || soa.Minttl != want {
			t.Errorf("%s has %v, want a TTL of %d", name, soa, want)
		}
	}
}

func TestNewsOfAChangeEndsAnExclusiveHolderAtOnce(t *testing.T) {
	r := sampleZone()
	tracker, paths := &lockTracker{zone: r.zone}, []string{"/services/db/primary", "/services/db/readers", "/services/db/new"}
	tracker.doubt(paths, clock.Now()+time.Hour)
	r.expect(t, map[string]string{
		"A primary.db.chubby": "SERVFAIL",
		"A readers.db.chubby": "NOERROR: readers.db.chubby. 0 A 10.0.5.2, readers.db.chubby. 0 A 10.0.5.3",
	})
	tracker.doubt(paths, clock.Now())
	r.expect(t, map[string]string{"A readers.db.chubby": "SERVFAIL"})
}

func TestNothingIsDeniedBeforeItHasBeenRead(t *testing.T) {
	r := sampleZone()
	r.zone.hasLocks = false
	r.expect(t, map[string]string{"A mail.chubby": "SERVFAIL"})
	r.zone.hasFiles = false
	r.expect(t, map[string]string{"A web.chubby": "SERVFAIL", "SOA chubby": "SERVFAIL", "A example.com": "REFUSED"})
	reply, _ := r.exchange(t, question("web.chubby.", dns.TypeA).SetEdns0(1232, false), overNetworkUDP)
	if !strings.Contains(reply.IsEdns0().String(), "has not been read") {
		t.Errorf("no reason is given:\n%v", reply)
	}
}

func TestOddMessages(t *testing.T) {
	r := sampleZone()
	for name, c := range map[string]struct {
		change func(*dns.Msg)
		rcode  int
	}{
		"any class":     {func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassANY }, dns.RcodeSuccess},
		"other class":   {func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }, dns.RcodeRefused},
		"update":        {func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }, dns.RcodeNotImplemented},
		"notify":        {func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify }, dns.RcodeNotImplemented},
		"no question":   {func(m *dns.Msg) { m.Question = nil }, dns.RcodeFormatError},
		"two questions": {func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }, dns.RcodeFormatError},
		"two OPTs":      {func(m *dns.Msg) { m.SetEdns0(512, true) }, dns.RcodeFormatError},
		"EDNS 1":        {func(m *dns.Msg) { m.IsEdns0().SetVersion(1) }, dns.RcodeBadVers},
		"unknown option and flag": {func(m *dns.Msg) {
			m.IsEdns0().SetZ(0x80)
			m.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 65001}}
		}, dns.RcodeSuccess},
	} {
		query := question("web.chubby.", dns.TypeA).SetEdns0(1232, true)
		c.change(query)
		reply, _ := r.exchange(t, query, overNetworkUDP)
		opt := reply.IsEdns0()
		if reply.Rcode != c.rcode || reply.Opcode != query.Opcode || (len(reply.Answer) > 0) != (c.rcode == dns.RcodeSuccess) ||
			opt == nil || opt.Version() != 0 || !opt.Do() || opt.Z() != 0 || len(opt.Option) > 0 {
			t.Errorf("%s gets\n%v", name, reply)
		}
	}

	packet, _ := question("web.chubby.", dns.TypeA).Pack()
	var reply dns.Msg
	if err := reply.Unpack(r.respond(packet[:15], overNetworkUDP, nil)); err != nil || reply.Rcode != dns.RcodeFormatError {
		t.Errorf("half a question gets %v, %v", &reply, err)
	}
	if r.respond(packet[:11], overNetworkUDP, nil) != nil || r.respond(r.respond(packet, overNetworkUDP, nil), overNetworkUDP, nil) != nil {
		t.Error("half a header, or an answer, is answered")
	}
}

func TestAnswersFillTheirRoomAndNoMore(t *testing.T) {
	for _, members := range []int{1, 12, 29, 30, 31, 100, 1000, 10_000} {
		r := testZone(crowd(members))
		for _, c := range []struct {
			over        transport
			edns, limit int
		}{
			{overNetworkUDP, 0, 512}, {overNetworkUDP, 100, 512}, {overNetworkUDP, 700, 700}, {overNetworkUDP, 4096, 1232},
			{overLoopbackUDP, 0, 512}, {overLoopbackUDP, 65535, 8192}, {overTCP, 0, 65535}, {overTCP, 512, 65535},
		} {
			for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
				query := question("WEB.chubby.", qtype)
				if c.edns > 0 {
					query.SetEdns0(uint16(c.edns), false)
				}
				reply, bytes := r.exchange(t, query, c.over)
				cut := len(reply.Answer) < members
				if bytes > c.limit || cut && bytes < c.limit-40 || reply.Truncated != (cut && c.over != overTCP) || (reply.IsEdns0() != nil) != (c.edns > 0) {
					t.Errorf("%d members, type %d, %+v: %d records in %d bytes, TC %v", members, qtype, c, len(reply.Answer), bytes, reply.Truncated)
				}
			}
		}
	}
}

func TestEveryMemberComesFirstAsOften(t *testing.T) {
	const members, rounds = 50, 200
	r := testZone(crowd(members))
	for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
		firsts := map[string]int{}
		for range members * rounds {
			reply, _ := r.exchange(t, question("web.chubby.", qtype), overNetworkUDP)
			firsts[reply.Answer[0].String()]++
		}
		// Half the mean is seven standard deviations.
		if counts := slices.Sorted(maps.Values(firsts)); len(counts) != members || counts[0] < rounds/2 || counts[members-1] > 2*rounds {
			t.Errorf("type %d: the members came first so often: %v", qtype, counts)
		}
	}
}

// FuzzRespond serves a file and a lock of any name and contents, and asks for them and for anything else.
func FuzzRespond(f *testing.F) {
	long := strings.Repeat(strings.Repeat("x", 60)+"/", 3) + strings.Repeat("y", 58)
	for i, name := range []string{"web/e", "a b/É\\", "web/x.y", "_tcp/_a", "ns", "addr-0a000001", ".", long + "/z", long + "/.z"} {
		packet, _ := question("web.chubby.", dns.TypeSRV).SetEdns0(600, true).Pack()
		f.Add(name, []string{"10.1.1.1:1", "[::1]:2", strings.Repeat("a.", 120) + "chubby:3"}[i%3], packet[:len(packet)-i])
	}
	f.Fuzz(func(t *testing.T, name, text string, packet []byte) {
		if strings.Contains("/"+name+"/", "//") || len(name) > 1000 {
			return
		}
		r := sampleZone()
		e, usable := parseEndpoint([]byte(text))
		r.zone.setFile("/services/"+name, e, usable)
		r.hold(name+"/lock", time.Hour, text)
		if out := r.respond(packet, overNetworkUDP, nil); out != nil {
			if err := new(dns.Msg).Unpack(out); err != nil || len(out) > networkUDPBytes || [2]byte(out) != [2]byte(packet) {
				t.Fatalf("the answer %x: %v", out, err)
			}
		} else if len(packet) >= headerBytes && packet[2]&0x80 == 0 {
			t.Fatal("a query has no answer")
		}
		for n := r.zone.nodes[r.zone.nameOf("/services/"+name+"/lock")]; n != nil; n = n.parent {
			for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeANY} {
				reply, bytes := r.exchange(t, question(strings.ToUpper(n.name), qtype), overNetworkUDP)
				if bytes > dns.MinMsgSize || reply.Rcode == dns.RcodeRefused || reply.Rcode == dns.RcodeNameError && len(reply.Answer) == 0 {
					t.Fatalf("%d bytes:\n%v", bytes, reply)
				}
				checkTargets(t, r, reply)
			}
		}
	})
}
