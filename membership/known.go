package membership

import "log/slog"

// Known returns the members that the gossip of an earlier run left in its file, that run's own among them.
func Known(file string) []Member {
	members, _ := load(file, slog.New(slog.DiscardHandler)) // they are only hints
	return members
}
