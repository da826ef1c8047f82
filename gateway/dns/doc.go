// Package dns answers DNS queries for the addresses that a directory's files and locks hold. It is a plain user of
// client. docs/dns.md says what each name means, and what can be relied on.
//
// # Parts
//
//	endpoint     what a file or a note holds: a host, and perhaps a port
//	naming       which name a path has
//	records      the endpoints behind one name, kept so that adding or removing one costs the same among 10,000
//	zone         the names that exist now. It does no I/O.
//	responder    turns a query's bytes into the answer's, from the zone alone
//	Listener     the sockets
//	fileTracker  keeps the zone's files equal to the cell's
//	lockTracker  does so for the holders of locks, each of which the zone names only for a second after it was read
//
// # Goroutines
//
// Each tracker has one, a few read the UDP socket, one accepts TCP connections, and each of those has one. A query
// starts none, and leaves nothing behind.
//
// # Mutexes
//
// zone.mu guards the zone. A tracker holds it for one whole update, so no answer shows a part of a transaction. It
// comes before the session's mutex, which zone.outOfReach takes. Nothing waits for the network under it.
package dns
