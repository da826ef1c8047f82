package http

import (
	"net/http"
	"strconv"
	"strings"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/wire"
)

// The headers that make a request conditional.
const (
	ifMatch         = "If-Match"
	ifNoneMatch     = "If-None-Match"
	sequencerHeader = "Chubby-Sequencer"
)

// looksLikeCondition reports whether a header may be meant as a condition, however it is misspelt. A request that does
// not obey it is refused, or a slip of the pen would give an unfenced write. None obeys If-Unmodified-Since, since times
// may go back.
func looksLikeCondition(header string) bool {
	name := strings.TrimPrefix(strings.ToLower(header), "x-")
	if name == "if-modified-since" || name == "if-range" { // caches add these, which only ask for a shorter answer
		return false
	}
	return strings.HasPrefix(name, "if") || name == "etag" ||
		strings.HasPrefix(name, "chubby") || strings.Contains(name, "sequencer") || strings.Contains(name, "fencing")
}

func entityTag(generation uint64) string { return `"` + strconv.FormatUint(generation, 10) + `"` }

// namesGeneration reports whether a header's list of entity tags takes in a generation. A proxy that compresses an
// answer marks its tag as weak, and a shell drops the quotes. Either still names the generation.
func namesGeneration(lines []string, generation uint64) bool {
	for tag := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if n, err := parseTag(tag); strings.TrimSpace(tag) == "*" || err == nil && n == generation {
			return true
		}
	}
	return false
}

func parseTag(tag string) (uint64, error) {
	return strconv.ParseUint(strings.Trim(strings.TrimPrefix(strings.TrimSpace(tag), "W/"), `"`), 10, 64)
}

// conditionalTxn begins a transaction with the conditions of a change to one path. It refuses any that it cannot
// obey, an empty one too, since to ignore it would make the change unconditional.
func conditionalTxn(header http.Header, path string) (t *client.Txn, ifGeneration *uint64, err error) {
	t = new(client.Txn)
	match, noneMatch := strings.Join(header[ifMatch], ","), strings.Join(header[ifNoneMatch], ",")
	switch {
	case header[ifNoneMatch] != nil && (noneMatch != "*" || header[ifMatch] != nil):
		return nil, nil, web.Invalid("a write takes If-None-Match only as *, for a file that must not exist, and without If-Match")
	case noneMatch == "*":
		ifGeneration = new(uint64(0))
	case match == "*":
		t.Check(path, nil)
	case header[ifMatch] != nil:
		generation, err := parseTag(match)
		if err != nil {
			return nil, nil, web.Invalid("If-Match takes * or one ETag that a read gave, not %q", match)
		}
		ifGeneration = &generation
	}
	return t, ifGeneration, addGuards(t, header[sequencerHeader])
}

func addGuards(t *client.Txn, sequencers []string) error {
	for _, sequencer := range sequencers {
		if _, invalid := wire.ParseSequencer(sequencer); invalid != nil {
			return invalid
		}
		t.Guard(sequencer)
	}
	return nil
}
