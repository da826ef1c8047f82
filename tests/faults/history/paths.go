package history

import "path"

// The names in a round's tree. Each directory of shared files has FileNames; the last is ephemeral.
// A file in OnceDir is written once, on condition that it does not exist.
const (
	FileNames     = "abe"
	EphemeralName = "e"
	OnceDir       = "once"
	// Ballast is a file beside the directories. A large write to it splits a follower's update into pages.
	Ballast = "ballast"
)

// IsOnce reports whether a path is that of a file in OnceDir.
func IsOnce(file string) bool { return path.Base(path.Dir(file)) == OnceDir }

// Sibling returns the second file of a Commit.
func Sibling(file string) string { return path.Dir(file) + "/b" }
