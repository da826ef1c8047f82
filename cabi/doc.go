//go:build cgo

// Cabi is the Go half of libchubby. It translates calls from C into calls of package client, which has all the
// logic of sessions, retries and the cache. The C half is in bindings/c/src, and chubby.h is the reference for
// both. docs/internals.md lists what the library relies on in the Go runtime.
//
// To add a call, start at the table in calls.go. It generates verbs.h, dispatch.go and the C half's calls.c.
//
// # Terms
//
//	call       one entry from C into Go, through chubby_go_call; also the struct that carries it
//	verb       the number that says which Go function a call runs
//	handle     the number that C holds in place of a pointer to any object. A chubby_handle, which is
//	           bound to a node, is a nodeHandle here.
//	client     a chubby_session over a client.Client. Its handle is made in C (clients.c), so that it outlasts a
//	           fork, and stands for one object here in each process that uses it.
//	object     what a handle stands for: a session, an operation or a resource
//	operation  a slow call, which runs on a goroutine after the call that started it has returned
//	resource   what an operation can gain: a hold, ticket, nodeHandle, registration, watcher or follower
//	take       to collect the result of a finished operation, which closes it
//	give back  to release or close a resource that the program does not want
//	refuse     to fail a call for a bad argument, before it has had any effect
//	notice     an entry in a session's queue for the program's event loop
//
// # Goroutines and threads
//
//   - The program's threads make calls. They never wait in Go, where they have their signals blocked. A call that
//     has to wait joins a waitList and gives errWouldBlock. The thread then sleeps in C, and repeats the call when
//     it is woken.
//   - Each operation has a goroutine. Once the session is connected, that is a client.Task.
//   - An operation that is cancelled just as it gains a resource has another, which gives the resource back.
//   - Each watcher has one that looks for its next event (watcher.listen), and each follower one that
//     counts its changes.
//   - A session that is closing has one that closes its client.
//   - The client's own goroutine for changes of state calls noticeQueue.onState.
//
// Go never calls the program's code.
//
// # Mutexes
//
// Apart from that of each treeFollower there is one, mu. It guards the map of objects, every wait list and notice queue, and each field of an object
// that changes after the object is made. Functions whose names end in Locked need it. Calls that only look a
// handle up, such as a cached read, take it for reading. A writer releases it with unlock, which also wakes
// the threads.
//
// mu comes before the client's mutex: Watch.Poll and Task.Abandon are called under it. The client never calls
// this package with its own mutex held. Nothing waits for the cell under mu.
//
// # Invariants
//
//   - A handle is never reused, so a stale one gives an error and never another object.
//   - Go keeps no pointer into C memory after a call has returned, except the word of a waiting thread. That one
//     is dropped before the thread leaves its wait.
//   - A resource that an operation gains is taken, given back, or closed with its session.
//   - A freed operation never takes effect after a later call of its session. The client sees to that, in
//     Task.Abandon; nothing here orders calls.
//   - A session's descriptor is readable exactly while its queue has a notice.
//   - No panic reaches C.
//
// # Example: chubby_lock_acquire
//
//  1. The generated C function calls chubby_lock_acquire_start, which enters Go with VERB_ACQUIRE.
//  2. acquire copies the path and the options, and start runs client.Session.Lock as an operation. C gets the
//     operation's handle.
//  3. C calls chubby_op_wait. The operation is not done, so opWait adds the thread to its wait list, and the thread
//     sleeps in C.
//  4. The cell grants the lock. op.complete stores the hold and wakes the thread, whose second opWait succeeds.
//  5. C calls chubby_op_take_hold. takeResource closes the operation, and gives C a handle to the hold.
//
// Python calls the _start form and waits by itself. If Ctrl-C comes between steps 4 and 5, it calls
// chubby_op_free. opFree abandons the task, which releases the hold, and the session's later calls wait for that.
package main
