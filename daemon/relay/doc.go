// Package relay is the proxy in every member. It serves the programs on the local socket and, on a replica, those on
// the network, all over one link to the master. It renews their sessions together, answers their reads from a cache
// of its own, and fans out events. So the master's work grows with the members, and not with their clients. It also
// tells the master who each program is, and reports those that die.
//
// # Terms
//
// docs/design.md has the glossary, and internal/wire/protocol.proto the messages. Besides:
//
//	client        one connection, on the local socket or the network
//	route         a way to one master, which the member supplies; a detour leads through another replica
//	uplink        the one link to the master, over a route; it is thrown away when it breaks or the master changes
//	shared        an uplink to a cell of version 2 or later. Over any other, clients' messages pass as they are.
//	stream        one conversation on the uplink: a client's, or one of the relay's own
//	fetch         a stream that asks one question for the relay's cache
//	subscription  a stream that tells of one path, for all the watchers of it
//	recall        the emptying of the relay's cache and all its clients'
//	direct        a client whose link the master's server reads and writes itself, because this member is the master
//	witnessed     a session whose process the relay holds, by a pidfd or a handle, so as to notice its death
//	report        a stream that tells the master of one death
//
// # Parts
//
//	calls          each client's unanswered commands and queries, kept to be sent to the next master
//	editWindows    the room for large commands
//	keepAlives     sends KeepAlives together
//	caches         the relay's cache lease, its clients' leases, and invalidations (package master/cache)
//	store          the relay's own cache
//	askWindow      paces one principal's fetches or subscriptions, so that KeepAlives wait behind few
//	subscriptions  watches and followers, and a copy of each followed subtree (package subtree)
//	placement      which clients go direct, and which are asked to move to another replica
//
// # Goroutines
//
//   - One accepts local connections (Relay.acceptLoop), and one for each connection greets it.
//   - One for each client then reads its messages (client.serve), or the master's own does if it is direct.
//   - One keeps the uplink, and hands the master's messages to their streams (Relay.routeLoop). It never waits
//     for a client. Another looks for a new route when the master is silent (Relay.monitor).
//   - One passes news to the watchers of crowded paths, a few at a time (subscriptions.deliverDue).
//   - One for each client that is behind waits for it to read (client.whenDrained), and one sends it the pages of
//     subtrees (client.pageTrees).
//   - One for each witnessed session waits for its process to die (Relay.awaitDeath). It occupies no thread.
//
// # Mutexes
//
// Relay.mu guards everything. Every unexported method needs it, unless its comment says that it takes it. Nothing
// waits while it is held: sending only queues, and long work lets go of it in between (Relay.yield).
//
// The master calls client.noticeAdopted under its own mutex. So the order is the master's, Relay.mu, a link's.
// treeTotals.paging also comes before Relay.mu.
//
// # Invariants
//
//   - The Peer in a Hello is the word of the operating system or of a certificate, never the client's.
//   - A renewal is passed on only for the KeepAlive that the master has answered. The relay grants no session lease.
//   - A client's cache lease ends no later than the relay's own.
//   - An invalidation is acknowledged only when no client can serve those keys: each has answered, or its lease is over.
//   - Nothing is cached under a new master until the recall that began with the loss of the old one is over.
//   - Whatever is shared is sent only to a client whose principal is on its read list.
//   - A session is witnessed before its client can hear of it. Only the death of the very process that opened it is
//     reported, to one master after another until one has answered. To stop witnessing is always safe.
//   - A client that does not read loses its own connection, and one that floods is made to wait. Neither
//     holds up another's KeepAlives.
//   - To close a client's connection is always safe. No session ends for that.
//
// # Example: a file that a thousand clients have cached is written, and the master then dies
//
//  1. The master sends one Invalidate. caches.onInvalidate drops the store's copy, and sends each client its own.
//  2. When the last has answered, or its lease is over, the relay acknowledges, and the master commits the write.
//  3. The first client to read again makes store.read open a fetch. The others wait for that, or find its answer.
//  4. The uplink breaks. Relay.loseUplink begins a recall, and keeps the clients' connections.
//  5. Relay.takeUplink tells the new master that nothing is cached, resumes each subscription and each session, and
//     sends the unanswered calls again. The clients notice only a delay.
//
// # Example: a program is killed while it holds a lock
//
//  1. The program connects. Relay.greetLocal learns its user and opens its process, and reads its Hello.
//  2. client.serve opens stream 5 on the uplink with that Hello.
//  3. The master's Welcome reaches client.deliver. client.notice hands the process to Relay.witness, and the
//     Welcome goes on to the program, which takes its lock.
//  4. The program is killed. client.serve sees the connection close, and closes stream 5. That ends nothing.
//  5. Relay.awaitDeath wakes, and Relay.report opens stream 6 with a Hello that carries a Death.
//  6. The master ends the session, which frees the lock, and answers that it has expired. report.deliver
//     forgets the session. Had the master died first, Relay.takeUplink would have told the next one.
package relay
