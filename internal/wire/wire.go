// Package wire is the language of a cell: its messages, their framing, errors, paths and limits.
package wire

//go:generate go run -C ../../tools/protobuf . ../../internal/wire

// Version is the version of the protocol, stated in every Hello. The protocol grows by new fields and
// messages, which leave it as it is; Welcome.NewestVersion says which of those a master knows.
const Version = 1

// DefaultPort is the port of an address that names none.
const DefaultPort = "7470"

// NodeKey is the cache key of a node's contents, metadata or absence.
func NodeKey(path string) string { return path }

// ListKey is the cache key of a directory's listing. It sorts with the keys of the directory's
// descendants, and is no clean path.
func ListKey(path string) string { return path + "/" }
