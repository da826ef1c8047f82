package dns

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"chubby/internal/clock"
	"chubby/internal/wire"
)

// zone is the names that exist, and what is behind them. Its methods need mu.
type zone struct {
	naming
	nameServer string   // the name in the NS record
	self       *records // what that resolves to, unless a file or a lock has the name
	report     Report

	mu         sync.RWMutex // guards the rest
	nodes      map[string]*node
	files      map[string]file  // by path; directories too
	locks      map[string]*lock // by path; those that have a name and a holder
	serial     uint32
	hasFiles   bool // the tree has been read, and nothing but an outage keeps it from being current
	hasLocks   bool // the locks have been listed once
	refused    bool // the cell no longer lets the principal in, or read the root
	outOfReach func() bool
}

// node is one name. Several paths share it if they differ only in case, or as a.b does from b/a.
type node struct {
	name   string
	parent *node
	isHost bool // the name can be an SRV record's target
	uses   int  // files, locks and names just below. At 0 the name no longer exists.

	paths   int      // the files and directories that have this name
	files   *records // from those files, and the files in those directories
	locks   []*lock
	holders *records
	hiding  bool // it has been reported that those paths hide a lock's holders
}

// file is what a file or a directory has put into the zone.
type file struct {
	own, dir *node // nil if there is no such name
	endpoint endpoint
	usable   bool // it has an endpoint
}

// lock is what a lock has put into the zone.
type lock struct {
	path      string
	node      *node
	endpoints []endpoint
	shared    bool
	until     time.Duration // on clock.Now: when the endpoints may no longer be given out
}

func newZone(n naming, self []netip.Addr) *zone {
	return &zone{
		naming: n, nameServer: "ns." + n.apex, self: recordsOf(self...), report: func(string, string) {},
		nodes: map[string]*node{n.apex: {name: n.apex, isHost: true, uses: 1, files: noRecords, holders: noRecords}},
		files: map[string]file{}, locks: map[string]*lock{}, outOfReach: func() bool { return false },
	}
}

// use returns a name's node, and makes it and those above it exist until release. It returns nil for "".
func (z *zone) use(name string) *node {
	if name == "" {
		return nil
	}
	n := z.nodes[name]
	if n == nil {
		_, parent := cutLabel(name)
		n = &node{name: name, parent: z.use(parent), isHost: isHostName(strings.TrimSuffix(name, ".")), files: noRecords, holders: noRecords}
		z.nodes[name] = n
	}
	n.uses++
	return n
}

func (z *zone) release(n *node) {
	for ; n != nil; n = n.parent {
		if n.uses--; n.uses > 0 {
			return
		}
		delete(z.nodes, n.name)
	}
}

// writable gives a node records of its own at the first need.
func writable(r **records) *records {
	if *r == noRecords {
		*r = &records{}
	}
	return *r
}

// setFile enters or replaces a file or a directory. It reports whether the endpoint is now behind any name.
func (z *zone) setFile(path string, e endpoint, usable bool) (served bool) {
	f := file{own: z.use(z.nameOf(path)), endpoint: e, usable: usable}
	if f.own != nil {
		f.own.paths++
		z.noteHidden(f.own)
	}
	z.removeFile(path) // only now, so that a name that stays is not reported again
	if usable && path != z.root {
		f.dir = z.use(z.nameOf(wire.Parent(path)))
	}
	for _, n := range []*node{f.own, f.dir} {
		if n != nil && usable {
			writable(&n.files).add(e, f.own)
			served = true
		}
	}
	z.files[path] = f
	return served
}

func (z *zone) removeFile(path string) {
	f := z.files[path]
	if f.own != nil {
		f.own.paths--
		f.own.hiding = f.own.hiding && f.own.paths > 0
	}
	for _, n := range []*node{f.own, f.dir} {
		if n != nil && f.usable {
			n.files.remove(f.endpoint)
		}
		z.release(n)
	}
	delete(z.files, path)
}

// setLock enters a lock that has holders, with the endpoints in their notes, or renews it.
func (z *zone) setLock(path string, endpoints []endpoint, shared bool, until time.Duration) {
	if l := z.locks[path]; l != nil && slices.Equal(l.endpoints, endpoints) {
		l.shared, l.until = shared, until
		return
	}
	z.removeLock(path)
	n := z.use(z.nameOf(path))
	if n == nil {
		return
	}
	l := &lock{path, n, endpoints, shared, until}
	z.locks[path], n.locks = l, append(n.locks, l)
	for _, e := range endpoints {
		writable(&n.holders).add(e, nil)
	}
	z.noteHidden(n)
}

// noteHidden reports a file or a directory that has the name of a lock with an endpoint, once while it is there.
func (z *zone) noteHidden(n *node) {
	if n.paths == 0 || n.hiding {
		return
	}
	for _, l := range n.locks {
		if len(l.endpoints) > 0 {
			n.hiding = true
			z.report("skipped", fmt.Sprintf("skipping the holders of %s: a file or directory also has the name %s, and comes first", l.path, strings.TrimSuffix(n.name, ".")))
		}
	}
}

func (z *zone) removeLock(path string) {
	l := z.locks[path]
	if l == nil {
		return
	}
	for _, e := range l.endpoints {
		l.node.holders.remove(e)
	}
	l.node.locks = slices.DeleteFunc(l.node.locks, func(other *lock) bool { return other == l })
	z.release(l.node)
	delete(z.locks, path)
}

// found is what the zone knows of a name.
type found struct {
	*records        // nil if the name does not exist
	name     string // under which the records' addresses have names of their own
	held     bool   // they are a lock's, and may not be cached
	onlySRV  bool   // the name is such as _web._tcp.chubby
	unsure   string // if not empty, why there is no answer
}

// find looks up a name of the zone, in lower case. Files and locks come before the names that are derived from them.
func (z *zone) find(name string) found {
	if f := z.findOwn(name); f.records != nil || f.unsure != "" {
		return f
	}
	label, parent := cutLabel(name)
	if ip, ok := parseAddressLabel(label); ok {
		f := z.findOwn(parent)
		if f.records == nil || !f.has(ip) {
			return found{unsure: f.unsure}
		}
		return found{records: recordsOf(ip), held: f.held}
	}
	if isProtocol(label) { // a resolver that asks for one label at a time passes through here
		if f := z.findOwn(parent); f.records == nil {
			return f
		}
		return found{records: noRecords}
	}
	protocol, service := cutLabel(parent)
	if len(label) < 2 || label[0] != '_' || parent == z.apex || !isProtocol(protocol) {
		return found{}
	}
	if service == z.apex {
		service = label[1:] + "." + z.apex
	}
	f := z.findOwn(service)
	f.onlySRV = true
	return f
}

func isProtocol(label string) bool { return label == "_tcp" || label == "_udp" }

func (z *zone) findOwn(name string) found {
	n := z.nodes[name]
	switch {
	case n != nil && n.paths > 0:
		return found{records: n.files, name: name}
	case !z.hasLocks:
		return found{unsure: "the locks have not been read yet"}
	case n != nil && len(n.locks) > 0:
		now := clock.Now()
		expired := func(l *lock) bool { return len(l.endpoints) > 0 && now >= l.until }
		if slices.ContainsFunc(n.locks, expired) || z.outOfReach() {
			return found{unsure: "the cell has not confirmed the lock's holder"}
		}
		return found{records: n.holders, name: name, held: true}
	case name == z.nameServer:
		return found{records: z.self, name: name}
	case n != nil:
		return found{records: noRecords, name: name}
	}
	return found{}
}

// target returns the name that an SRV record gives for a member. It is the file's own if that leads to this address alone.
func (f found) target(m *member) string {
	switch own := m.own; {
	case m.host != "":
		return m.host
	case own != nil && own.isHost && own.files.addresses() == 1 && own.files.has(m.ip):
		return own.name
	}
	return addressName(m.ip, f.name)
}
