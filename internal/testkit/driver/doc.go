// Package driver lets a test make calls through any client. Each language has one driver, and all
// speak one protocol. The conformance script, the fault and upgrade tests and cell.Program use them.
//
//	Go       calls.go, in a process of its own (Serve) or in the test's (Go.Call)
//	C        testdata/driver.c
//	Python   testdata/driver.py, in the blocking form or with asyncio
//
// # Adding a call
//
// `make test-upgrade` builds these same drivers against the released clients, which lack a new call.
// So a new call goes where that build leaves it out:
//
//  1. Go: an entry in unreleased.go.
//  2. C: a case in testdata/unreleased.h.
//  3. Python: nothing, if the call is the method of that name and its arguments are that method's
//     keywords. Otherwise a case in perform.
//
// The call can then be used in tests/conformance/testdata/script.txt. For a new option or result of a
// released call, write that call's case anew in the same places, where it takes the place of the old
// one. After a release, move these cases in with the rest.
//
// # The protocol
//
// A driver reads requests from its standard input until that ends, and runs each one concurrently
// with the others. It writes one reply to each. Both are single lines:
//
//	ID ON CALL key=value...              7 3 session.write path=/a data=x%20y
//	ID STATUS BEGIN END key=value...     7 0 5103000 5104200 generation=12 size=3
//
// IDs count from 1. A call that opens an object replies with its kind, as in opened=hold. Later
// requests give that call's ID as ON, and name their CALL after the kind, as in hold.release. The call
// "connect" opens a session and has 0 for ON, as has "client". The steps of a transaction follow its line, each as
// "; STEP key=value...".
//
// STATUS is a chubby_status, and a failure has its message in "detail". BEGIN and END are read just
// before and after the call, in the driver's process, in nanoseconds of CLOCK_BOOTTIME.
//
// Values are percent-encoded, flags are true or false, and an absent argument has its default. A list
// in a request is joined by commas; a reply repeats the key for each item. A result that is one number
// or flag is named after its call, as in exists=true.
//
// An unknown call is a mistake in the test, and ends the driver.
//
// # Giving up
//
//	wait_ms=N     bounds a call. A lock or another wait has no bound without it, and with 0 only tries.
//	cancel_ms=N   ends a lock's wait by cancelling it, where wait_ms sets a deadline.
//	cancel        is a call that cancels the running request ON.
//
// # Where the drivers differ
//
// Only Go has the result "dropped" of session.state, and the released C and Python clients lack "linger" and
// "remaining_ns". C cancels every running call of the session along with the one named. Python has no
// session.read_cached, and ignores wait_ms where the method takes no timeout. Its blocking form cannot
// cancel, and takes cancel_ms for wait_ms.
//
// Some names are the drivers' own: session.describe is a stat with its details, session.request makes a
// lock request, and lockrequest.withdraw cancels one. A wait that keeps its place in a queue gives TIMEOUT
// for any transient error.
package driver
