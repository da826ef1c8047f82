//go:build !linkname

package proctree

// ignoreAsTheCallerDid can do nothing in a plain `go build`, which cannot tell what the caller ignored. A child
// still inherits the signals that Go leaves ignored: HUP, INT, TSTP, TTIN and TTOU.
func ignoreAsTheCallerDid() (restore func()) { return func() {} }
