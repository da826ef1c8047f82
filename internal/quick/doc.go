// Package quick makes the small reads and writes of a socket cheaper on Linux.
//
// Go's sockets never block in the kernel. But the runtime treats each call as if it might: it wakes its monitor
// thread, which then polls every 20 microseconds, and hands the processor to another thread if the call is still
// running. For a daemon that exchanges small messages, that costs more than the messages. So most of these calls are
// made without telling the runtime. Waiting, deadlines and closing stay with package net.
package quick
