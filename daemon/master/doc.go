// Package master serves a replica's clients. On every replica it feeds the replicated machine from the
// log. On the one that leads, it also keeps what only a master knows: leases, caches and watches.
//
// # Terms
//
// docs/design.md has the glossary. Besides:
//
//	link          a connection: a client's own, or a relay's, which carries many clients
//	shared link   a relay's link, on which it also renews, caches and watches for all its clients together
//	stream        one conversation on a link: a client's, or on a shared link the relay's own
//	cacher        whoever has a cache lease from the master: a session, or a relay
//	subscription  a relay's one watch of a path, for all its clients
//	leader        all that this member knows as the master of one Raft term; it is thrown away when that ends
//	proposal      a command on its way into the log
//	round         a quorum round: proof that this member was still the master after some moment
//	gate          where a change to files waits until no cache can serve what it would alter
//	sweep         the deletion of an ephemeral file whose session has ended
//	countdown     how work waits without a goroutine: it runs when all that it waits for is done
//	signal        one thing that countdowns wait for
//
// # Parts
//
// Server owns the machine and the links. While it leads it has a leader, which is made of these. Each
// uses only those above it.
//
//	alarms       timed work, and the clock that leases run out on
//	proposer     puts commands into log entries: it gathers those of busy callers, and may have two entries under way
//	rounds       shares quorum rounds
//	crowd        notices when clients hold one another up
//	timers       records running timers in the log, for the next master
//	leases       sessions: KeepAlives, expiry, forced releases
//	cacheLeases  who may cache, and invalidations (package cache)
//	gate         holds back changes, and sweeps
//	relays       the KeepAlives and the cache lease of each shared link
//	watches      events, followed files and subscriptions (package watch)
//	trees        subtrees that are read or followed as one value (package subtree)
//	reads        queries
//	greeter      Hellos
//
// # Goroutines
//
//   - One for each link reads its messages and handles them (link.serve). A link has a further one for each
//     principal whose answers wait their turn (link.drain).
//   - Raft's calls Apply with each committed entry.
//   - A leader has one that proposes entries (proposer.run), one that runs rounds (rounds.run), and that of
//     its timer (alarms.ring).
//   - Short ones do what may block: a status, a backup's page, preparing a command, a comparison.
//
// # Mutexes
//
// Server.mu guards everything: the machine, the links, the streams, and the leader with all its parts.
// Every unexported method needs it, except those that start a goroutine's work, which take it. Nothing
// waits while it is held. Sending only queues, under the link's own mutex.
//
// The order is Server.slowWork, Server.mu, a link's.
//
// # Invariants
//
//   - A session's deadline here is never before the one that its client counts on, under this master or the next.
//   - No lease is sent unless a round or a commit began after the request for it arrived.
//   - A change to files is proposed only when no cache can serve what it would alter, and until it has
//     applied, none of that is cached anew.
//   - A cache lease is sent only while the machine has the cacher's flag, so that the next master
//     knows to wait for it.
//   - Replies and events come from applying an entry, never from proposing it.
//   - At most two entries are on their way, and together they are no more work than one may be.
//
// # Example: a write to a file that another client has cached
//
//  1. The writer's link hands the command to leader.onCommand, which passes it to gate.submit. It first waits for
//     any sweep at its paths.
//  2. The gate lists it as pending. From now on, reads of that file get the old value but may not keep it.
//     A relay's fetch first waits a little for the new one.
//  3. cacheLeases.invalidate asks the cache table who has the file, sends the reader an Invalidate, and sets
//     an alarm for the end of the reader's cache lease, at most a second away. The reader may be a relay, which
//     does the same for its own clients. A new master also waits for the leases that the old one gave.
//  4. The reader's acknowledgement, or else that alarm, reaches cacheLeases.acknowledge. If the reader has
//     reconnected or ended, cacheLeases.drop does as well. The table returns the write, and the gate proposes it.
//  5. The proposer puts it into the next entry. Raft commits that, and calls Server.Apply.
//  6. leader.act sends the events and the writer's reply. proposer.settle then calls leaveGate, and the file may
//     be cached again.
package master
