// Package consensus replicates a state machine with hashicorp/raft, and supplies what that library lacks:
// a sound check of leadership, elections that do not wait for a timer, a clean stop on a failed disk, and a
// defence against data folders that were copied or put back.
//
// The library is not modified. This package gives it a transport, a store and a state machine, and does its
// work in those. Much of that depends on how the library behaves inside: docs/raft.md lists every such place.
//
// # Terms
//
// docs/design.md has the glossary. Here the master is called the leader, as in Raft, and a Node is one
// running replica. A member's ID is also its Raft address, which the Network resolves. Besides:
//
//	main loop   the library's one goroutine that changes the term and the log
//	position    the term and index of a log entry
//	peer        another replica, and the connections to it
//	round       a quorum round: proof that this member still led after some moment (Term.Confirm)
//	survey      asking the voters how long their logs are, and whether the leader's port refuses them too
//	halt        to stop sending, storing and applying, at Stop or after a failure
//	resign      to end a Term by falling silent, which needs no help from the main loop
//	step aside  to resign, and have a chosen voter stand for election
//	hand over   to use the library's transfer of leadership; only just before stopping
//	unsynced    entries that a leader is replicating while its own disk still writes them
//	run         one start of a member, from one copy of its folder
//	record      what is remembered of a member: its run, its term, and how far it has stored committed entries
//	book        the runs and records that a member keeps on disk
//	greeting    the records that two members exchange on each connection, and every second
//	recovering  a member whose folder has gone back in time, and which counts towards no quorum
//	quarantine  the end, for good, of a member whose data is known to differ from the cell's
//
// # Files
//
//	node, term, confirm, members   what callers use: start and stop, proposals, rounds, changes of voters
//	transport, peer, conn, codec   requests on their way out, and their format
//	ahead, spare                   entries that a leader sends early, and requests that it puts off
//	inbound                        requests on their way in
//	store, unsynced                the disk, as the library sees it
//	machine, snapshot              the state machine, as the library sees it
//	election, silence              quick elections, after a leader's death and after its silence
//	suffrage                       elections among members who missed a change of voters
//	transfer, reasons              a change of leader on order; why each election was held, and other figures
//	runs                           copied and restored folders; it introduces five more files
//	offline, summary               founding a cell, and reading a stopped member's log
//
// # Goroutines
//
//   - The library has its main loop, one that applies entries to the Machine, one for snapshots, and on a
//     leader two for each follower. Node.observe and guardedStore's writes of the log run on the main loop.
//   - One accepts connections (Node.accept), and one for each answers its requests (Node.serve).
//   - One for each peer greets it every second (peer.keepPinging).
//   - Node.supervise starts those, and checks a leader's disk and quorum. Node.replaceDeadLeaders, noticeSilentLeaders,
//     takeSnapshots, saveRecords and recoverWhenNeeded each wait for their one job. Node.finish cleans up after a halt.
//   - Short ones ask a voter in a round or a survey, write unsynced entries, send entries ahead, and wait for the
//     library's futures.
//
// # Mutexes
//
// Node.mu guards who leads, the table of peers and the cause of a failure. peer.mu guards what is known of a peer
// and its idle connections, Term.mu the proposals that wait, and rounds.mu the tickets, and motive.mu the reason to stand. Nothing waits
// while one is held. The order is rounds.mu, Node.mu; the others are never held with another. No method needs its caller
// to hold one, so none ends in Locked. Node.reconfiguring is held alone, while the library's settings are read and changed.
//
// Five semaphores are held across the disk or the network, and so can be given up on when the node halts.
// In their order: Node.changing for a change of voters, peer.accepting while a new run is judged, and then
// either peer.pinging for the use of pingConn or Node.editing for a write of the book. All come before the mutexes.
// Node.installing, for a leader's snapshot, is held with none of the others.
//
// # Invariants
//
//   - The term changes only on the main loop, and a Term has ended before the library acts as a follower.
//   - A Term is delivered only once the Machine has applied every entry of earlier terms.
//   - Confirm counts only voters, and only their answers to questions that were sent after it was called.
//   - An entry is applied, or called committed to a follower, only once it is on this member's disk.
//   - A node that has halted sends, stores and applies nothing. Any error of the store halts it.
//   - A member without a vote is sent only committed entries.
//   - A member talks to only one run of each other member.
//   - A recovering member does not vote, stand or confirm, and acknowledges only what is committed already.
//
// # Example: the leader's process is killed
//
//  1. The system closes its connections. On each follower, Node.serve sees the leader's close, and wakes
//     replaceDeadLeaders.
//  2. Each follower dials the leader and is refused. It surveys the other voters, who are refused too, and
//     learns how long their logs are.
//  3. The follower with the best log calls standForElection at once. The others wait briefly, see the term
//     rise, and do nothing. No timer has run out.
//  4. It wins. Node.observe makes a Term, and deliverTerm proposes an empty entry.
//  5. guardedStore.StoreLogs starts to write that entry, while transport.AppendEntries sends it to the others.
//  6. The library commits it. fsm.ApplyBatch waits for this member's own write, and applies all up to there.
//  7. The Term comes out of Node.Terms, and the daemon begins to serve as master.
package consensus
