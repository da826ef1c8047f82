package dns

import (
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

const (
	// networkUDPBytes crosses any network without being split into fragments.
	networkUDPBytes = 1232
	// loopbackUDPBytes is the most that HAProxy takes, which does not ask again over TCP.
	loopbackUDPBytes = 8192

	// maxAliases bounds a chain of files that each hold another's name.
	maxAliases = 8

	headerBytes   = 12
	questionBytes = 4  // beyond its name
	recordBytes   = 12 // beyond its data, if its name is a pointer to an earlier one
	srvBytes      = 6  // beyond its target
	optBytes      = 11
	// pointerReach is how far into a message a pointer can point.
	pointerReach = 1 << 14
)

// transport is how a query came.
type transport int

const (
	overNetworkUDP transport = iota
	overLoopbackUDP
	overTCP
)

// responder answers queries from a zone.
type responder struct {
	zone *zone
	ttl  uint32 // of all but a lock's holders
}

// respond returns the answer to a message, in buffer if that has room. It returns nil for one that deserves none.
func (r *responder) respond(packet []byte, over transport, buffer []byte) []byte {
	var query dns.Msg
	err := query.Unpack(packet)
	if len(packet) < headerBytes || query.Response { // to answer an answer could start a loop between two servers
		return nil
	}
	a := answer{responder: r, limit: dns.MinMsgSize, used: headerBytes}
	a.SetReply(&query)
	a.Compress = true
	if over == overTCP {
		a.limit = dns.MaxMsgSize
	}
	opt, opts := query.IsEdns0(), 0
	for _, rr := range query.Extra {
		if rr.Header().Rrtype == dns.TypeOPT {
			opts++
		}
	}
	if opt != nil {
		a.takeOPT(opt, over)
	}
	switch {
	case query.Opcode != dns.OpcodeQuery:
		a.Rcode = dns.RcodeNotImplemented
	case err != nil || len(query.Question) != 1 || opts > 1 || opt != nil && opt.Hdr.Name != ".":
		a.Rcode = dns.RcodeFormatError
	case opt != nil && opt.Version() != 0:
		a.Rcode = dns.RcodeBadVers
	default:
		a.fill(query.Question[0])
	}
	if a.opt != nil {
		a.Extra = append(a.Extra, a.opt)
	}
	// Over TCP there is no larger message to ask for, and some clients would throw away the thousands of records that did fit.
	a.Truncated = a.Truncated && over != overTCP
	packed, err := a.PackBuffer(buffer)
	if err != nil {
		return nil
	}
	return packed
}

// answer is a reply in the making. It counts its bytes, so that a name with 10,000 records costs only those that fit.
type answer struct {
	dns.Msg
	*responder
	opt         *dns.OPT
	used, limit int
}

func (a *answer) takeOPT(asked *dns.OPT, over transport) {
	ours := networkUDPBytes
	if over == overLoopbackUDP {
		ours = loopbackUDPBytes
	}
	a.limit = max(a.limit, min(int(asked.UDPSize()), ours))
	a.opt = &dns.OPT{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeOPT}}
	a.opt.SetUDPSize(networkUDPBytes)
	a.opt.SetDo(asked.Do())
	a.used += optBytes
}

// fits takes room for a record, if there is any.
func (a *answer) fits(bytes int) bool {
	if a.used+bytes > a.limit {
		return false
	}
	a.used += bytes
	return true
}

// add puts a record with so many bytes of data into the answer section, or else marks the message as truncated.
func (a *answer) add(rr dns.RR, bytes int) bool {
	if a.Truncated = a.Truncated || !a.fits(recordBytes+bytes); !a.Truncated {
		a.Answer = append(a.Answer, rr)
	}
	return !a.Truncated
}

// fail says why too, to a client that speaks EDNS (RFC 8914).
func (a *answer) fail(why string) {
	a.Rcode, a.Authoritative, a.Truncated, a.Answer = dns.RcodeServerFailure, false, false, nil
	if a.opt != nil {
		a.opt.Option = []dns.EDNS0{&dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeOther, ExtraText: why}}
	}
}

func (a *answer) fill(q dns.Question) {
	z, name := a.zone, strings.ToLower(q.Name)
	if q.Qclass != dns.ClassINET && q.Qclass != dns.ClassANY || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR || !z.contains(name) {
		a.Rcode = dns.RcodeRefused
		return
	}
	a.Authoritative = true
	a.used += nameBytes(name) + questionBytes
	z.mu.RLock()
	defer z.mu.RUnlock()
	if !z.hasFiles || z.refused {
		a.fail("the tree has not been read from the cell")
		return
	}
	// Records carry the name as it was asked: resolvers vary its case, to tell a true answer from a forged one.
	for owner := q.Name; len(a.Answer) <= maxAliases; owner = name {
		if name = a.fillName(owner, name, q.Qtype); name == "" || !z.contains(name) {
			return
		}
	}
	a.fail("files name each other in a loop")
}

// nameBytes returns the length of a name in a message.
func nameBytes(name string) int {
	if !strings.Contains(name, `\`) {
		return len(name) + 1
	}
	length, _ := dns.PackDomainName(name, make([]byte, maxNameBytes+2), 0, nil, false)
	return length
}

// fillName adds what one name has of a type. If that is an alias, it returns the name to go on with.
func (a *answer) fillName(owner, name string, qtype uint16) (next string) {
	z, before := a.zone, len(a.Answer)
	if name == z.apex && a.fillApex(owner, qtype) {
		return ""
	}
	f := z.find(name)
	if f.unsure != "" {
		a.fail(f.unsure)
		return ""
	}
	header := dns.RR_Header{Name: owner, Class: dns.ClassINET, Ttl: a.ttl}
	if f.held {
		header.Ttl = 0
	}
	switch {
	case f.records == nil:
		a.Rcode = dns.RcodeNameError
	case qtype == dns.TypeSRV || qtype == dns.TypeANY && f.onlySRV:
		a.addServices(header, f)
	case f.onlySRV:
	case f.addresses() == 0 && len(f.hosts.members) > 0 && name != z.apex:
		return a.addAlias(owner, f, qtype)
	case qtype == dns.TypeA || qtype == dns.TypeANY && len(f.v4.members) > 0: // one type is enough for ANY (RFC 8482)
		a.addAddresses(header, &f.v4)
	case qtype == dns.TypeAAAA || qtype == dns.TypeANY:
		a.addAddresses(header, &f.v6)
	}
	if len(a.Answer) == before && !a.Truncated {
		soa, bytes := a.soa(z.apex, header.Ttl)
		if a.Truncated = !a.fits(recordBytes + len(z.apex) + bytes); !a.Truncated {
			a.Ns = []dns.RR{soa}
		}
	}
	return ""
}

// fillApex reports whether the type is one that only the apex has.
func (a *answer) fillApex(owner string, qtype uint16) bool {
	z := a.zone
	switch qtype {
	case dns.TypeSOA, dns.TypeANY:
		a.add(a.soa(owner, a.ttl))
	case dns.TypeNS:
		header := dns.RR_Header{Name: owner, Rrtype: dns.TypeNS, Class: dns.ClassINET, Ttl: a.ttl}
		if !a.add(&dns.NS{Hdr: header, Ns: z.nameServer}, nameBytes(z.nameServer)) {
			break
		}
		if f := z.findOwn(z.nameServer); f.records != nil && !f.held {
			header.Name = z.nameServer
			a.addExtra(header, &f.v4)
			a.addExtra(header, &f.v6)
		}
	default:
		return false
	}
	return true
}

// soa returns the record, and a bound on the bytes of its data. Its last field is how long a negative answer may be cached.
func (a *answer) soa(owner string, ttl uint32) (dns.RR, int) {
	const mailbox, numberBytes, pointerBytes = "hostmaster.", 20, 2
	z := a.zone
	return &dns.SOA{
		Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: ttl},
		Ns:  z.nameServer, Mbox: mailbox + z.apex, Serial: z.serial, Refresh: 3600, Retry: 600, Expire: 86400, Minttl: ttl,
	}, nameBytes(z.nameServer) + len(mailbox) + pointerBytes + numberBytes
}

func addressRecord(header dns.RR_Header, ip netip.Addr) (rr dns.RR, bytes int) {
	if ip.Is4() {
		header.Rrtype = dns.TypeA
		return &dns.A{Hdr: header, A: ip.AsSlice()}, 4
	}
	header.Rrtype = dns.TypeAAAA
	return &dns.AAAA{Hdr: header, AAAA: ip.AsSlice()}, 16
}

func (a *answer) addAddresses(header dns.RR_Header, addresses *set) {
	for m := range addresses.rotated() {
		if !a.add(addressRecord(header, m.ip)) {
			return
		}
	}
}

// addExtra puts all of some addresses into the additional section, or none.
func (a *answer) addExtra(header dns.RR_Header, addresses *set) {
	if a.fits(len(addresses.members) * (recordBytes + 16)) {
		for m := range addresses.rotated() {
			rr, _ := addressRecord(header, m.ip)
			a.Extra = append(a.Extra, rr)
		}
	}
}

// addServices adds the SRV records, and then as many of their targets' addresses as there is room for. The client can ask
// for the others, so leaving them out does not count as truncation.
func (a *answer) addServices(header dns.RR_Header, f found) {
	type target struct {
		name  string
		ip    netip.Addr
		bytes int // of the name when it is given again, beyond a pointer's
	}
	var targets []target
	header.Rrtype = dns.TypeSRV
	for m := range f.services.rotated() {
		t := target{name: f.target(m), ip: m.ip}
		if !a.add(&dns.SRV{Hdr: header, Priority: 1, Weight: 1, Port: m.port, Target: t.name}, srvBytes+nameBytes(t.name)) {
			return
		}
		if a.used >= pointerReach {
			t.bytes = len(t.name)
		}
		if t.ip.IsValid() && (t.name != f.name || f.addresses() == 1) {
			targets = append(targets, t)
		}
	}
	given := map[string]bool{}
	for _, t := range targets {
		header.Name = t.name
		if rr, bytes := addressRecord(header, t.ip); !given[t.name] && a.fits(recordBytes+t.bytes+bytes) {
			given[t.name], a.Extra = true, append(a.Extra, rr)
		}
	}
}

// addAlias answers for a name that has only host names behind it, with one of them. The name also has SRV records, which
// a resolver would not ask for while it had the alias in its cache. So the alias may not be cached.
func (a *answer) addAlias(owner string, f found, qtype uint16) (next string) {
	for m := range f.hosts.rotated() {
		next = m.host
		break
	}
	alias := &dns.CNAME{Hdr: dns.RR_Header{Name: owner, Rrtype: dns.TypeCNAME, Class: dns.ClassINET}, Target: next}
	if !a.add(alias, nameBytes(next)) || qtype == dns.TypeCNAME || qtype == dns.TypeANY {
		return ""
	}
	return next
}
