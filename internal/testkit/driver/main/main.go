// Command main is the Go driver as a program, for the released client. For this checkout's client,
// a test's own binary serves.
package main

import "chubby/internal/testkit/driver"

func main() { driver.Serve() }
