package main

import (
	"fmt"
	"strings"
)

// goDispatch writes cabi/dispatch.go.
func goDispatch(calls []*call) string {
	var out strings.Builder
	fmt.Fprintf(&out, `// %s

package main

// #include "call.h"
import "C"

// dispatch runs the function that the table names for the call's verb.
func dispatch(c *call) error {
	switch c.verb {
`, notice)
	for _, c := range calls {
		args := ""
		if len(c.args()) > 0 {
			args = ", (*C." + c.argsType() + ")(c.args)"
		}
		fmt.Fprintf(&out, "\tcase C.%s:\n\t\treturn %s(c%s)\n", c.verb(), c.goName, args)
	}
	out.WriteString("\t}\n\tpanic(\"unknown verb\")\n}\n")
	return out.String()
}
