// Package relay serves a member's local socket. It tells the master who each program is, carries all of them
// on one connection, and reports those that die, so that their locks are freed without waiting for a lease.
//
// # Terms
//
// docs/design.md has the glossary. Besides:
//
//	client     one connection on the local socket
//	route      a way to one master, which the member supplies
//	uplink     the one link to the master, over a route; it is thrown away when it breaks or the master changes
//	stream     one conversation on the uplink: a client's, a report's or a trial's
//	adopted    a client whose link the master's server reads and writes itself, because this member is the master
//	witnessed  a session whose process the relay holds, by a pidfd or a handle, so as to notice its death
//	report     a stream that tells the master of one death
//	trial      a stream that only asks whether the master would welcome a Hello
//
// # Messages
//
// The relay decodes a client's first message, its Hello, and puts into it what the operating system says of
// the client. It passes the rest on as they are. Of the master's messages it acts on two, in client.notice: a
// Welcome starts the witnessing of a session, and a refusal that says the session has expired ends that.
//
// # Goroutines
//
//   - One accepts connections (Relay.acceptLoop), and one for each greets it (Relay.serve).
//   - One for each client then reads its messages: client.forward, or the master's own if it is adopted.
//   - One keeps the uplink, and hands the master's messages to their streams (Relay.routeLoop). It never waits
//     for a client. Another closes the uplink when the master changes.
//   - One for each witnessed session waits for its process to die (Relay.awaitDeath). It occupies no thread.
//
// # Mutexes
//
// client.mu guards what a client knows of its session. Relay.mu guards the current uplink and the witnessed
// sessions. uplink.mu guards the streams. Nothing waits while any of them is held: sending only queues.
// uplink.bulk guards nothing, and makes clients with large messages wait in turn.
//
// The order is client.mu, Relay.mu, uplink.mu, a link's. The master calls client.notice for an adopted client
// under its own mutex, which therefore comes first of all. A method that ends in Locked needs the mutex
// that guards its type.
//
// # Invariants
//
//   - The Peer in a Hello is the operating system's word, never the client's.
//   - A session is witnessed before its client can hear of it.
//   - Only the death of the very process that opened a session is reported. A closed connection proves nothing.
//   - A death is reported to one master after another, until one has answered.
//   - To stop witnessing is always safe: the session then ends by its lease.
//   - A client that does not read loses its own connection, and one that floods is made to wait. Neither
//     holds up another's KeepAlives.
//   - When the uplink goes, so do all its clients' connections. No session ends for that.
//
// # Example: a program is killed while it holds a lock
//
//  1. The program connects. Relay.greet learns its user and opens its process, and reads its Hello.
//  2. client.connect opens stream 5 on the uplink with that Hello.
//  3. The master's Welcome reaches client.deliver. client.notice hands the process to Relay.witness, and the
//     Welcome goes on to the program, which takes its lock.
//  4. The program is killed. client.forward sees the connection close, and closes stream 5. That ends nothing.
//  5. Relay.awaitDeath wakes, and Relay.reportLocked opens stream 6 with a Hello that carries a Death.
//  6. The master ends the session, which frees the lock, and answers that it has expired. report.deliver
//     forgets the session. Had the master died first, Relay.setUplink would have told the next one.
package relay
