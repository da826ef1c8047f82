// Package client is the Go client of a Chubby cell, and the core of every other one.
//
// A Session finds the master, keeps its lease alive and retries calls through lost connections
// and fail-overs, each applying once. All of it is safe for use from many goroutines. Calls that
// are in flight together have no order among themselves.
//
// A Client has the same calls, and goes on with a new session when one has expired. Conn is either.
//
// A call whose context has no deadline is bounded by Options.Timeout; a lock's wait and the waits
// of Hold and Watch are not. Running out of time gives ErrTimeout, or ErrUnavailable while the
// cell is out of reach; cancelling gives ErrCancelled. A change that had been sent gives
// ErrOutcomeUnknown in either case, and has then applied, or never will, by the time that any
// later call of the session returns.
//
// The rest of this page is for those who change the package.
//
// # Terms
//
// docs/design.md has the glossary. Besides:
//
//	call     a command, which goes through the log, or a query, which does not
//	link     the session's present connection to a member, which is the master or relays to it
//	search   the attempts to get a link, at several addresses side by side
//	move     the attempt to go on at another member, when the present one has asked for that
//	spare    a connection to a second replica, opened ahead of a search when the first is crowded
//	probe    a check that a link which owes an answer is still alive
//	task     calls on a goroutine of their own, which a language binding can give up without waiting
//	barrier  a command or a task that nobody waits for any more, and that later calls must not overtake
//
// # Parts
//
// A Session ties these together. None of them knows the Session.
//
//	status       the session's state, and who is told of changes to it
//	connection   the link, and the search for the next
//	leaseTimer   when the lease ends, and when to send a KeepAlive or a probe
//	cache        answers that the master will invalidate, and the cache lease
//	callQueue    calls that wait to be sent or to be answered, and barriers
//	holdTable    the locks held
//	watchTable   the watches
//
// # Goroutines
//
//   - The program's own start calls and wait for them (Session.run). A cache hit involves no other.
//   - One for each link reads its messages (Session.listen). It never waits for the program.
//   - The lease timer's runs Session.tick.
//   - A search has one of its own, and one for each address (search.dialLoop).
//   - One delivers changes of state to OnState while there are any, and each follower, Registration and
//     LockRequest has one. So has a Client while it connects.
//   - Each Task has one for its work, and once it is abandoned, one that undoes the work.
//
// # Mutexes
//
// Session.mu guards all the parts, and every call, Task, Hold and Watch. The parts' methods need it, and so do
// the Session's unexported ones that end in Locked. Nothing waits while it is held: sending only queues.
// Hold.Valid takes no mutex, and reads two atomics that are written under this one.
//
// Client.mu, and the mutexes of a Campaign, a LockRequest and a Task, come before it.
// Under it come only the mutexes of endpoints, of their spare and of the link, one at a time.
//
// # Invariants
//
//   - A lease is counted from when it was asked for, less a margin, so it ends here before it does at the master.
//   - A forced release is applied before any lease that came with it or after it.
//   - The cache belongs to one link, and answers only while its lease runs and there is no barrier.
//   - A command keeps its number through every resend, so the cell applies it once.
//   - After a call has been given up, no later call is sent until the cell has confirmed that. For an
//     abandoned Task this holds from the call of Abandon, however late the task's goroutine runs.
//
// # Example: a write through a fail-over
//
//  1. Session.Write makes a call. callQueue.start gives it number 7 and sends it, and starts the probes.
//  2. The master commits it and dies. A relay would now send it to the next master, unnoticed. But this link
//     leads to the master itself, so Session.listen sees it break, empties the cache and starts a search.
//  3. The search says Hello to the other replicas. They answer with a Welcome once one of them is elected.
//  4. Session.attachLocked takes the new link, sends a KeepAlive, and sends command 7 again.
//  5. The machine has seen number 7, so it repeats the first result. callQueue.takeReply finds the call, and
//     Write returns.
//  6. The session's next command acknowledges 7, and the machine forgets that result.
package client
