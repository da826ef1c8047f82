package wire

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const sequencerVersion = "seq1"

// Sequencer names one hold in one cell. Its text is safe in a shell, a URL path or a header.
type Sequencer struct {
	Cell      string
	Token     uint64
	Exclusive bool
	Path      string
}

func (s Sequencer) String() string {
	mode := "s"
	if s.Exclusive {
		mode = "x"
	}
	path := strings.ReplaceAll(url.QueryEscape(s.Path), "%2F", "/")
	return fmt.Sprintf("%s:%s:%d:%s:%s", sequencerVersion, s.Cell, s.Token, mode, path)
}

// ParseSequencer reads the text of a sequencer. White space around it is ignored.
func ParseSequencer(text string) (Sequencer, *Error) {
	parts := strings.SplitN(strings.TrimSpace(text), ":", 6)
	if len(parts) == 5 && parts[0] == sequencerVersion && (parts[3] == "x" || parts[3] == "s") {
		token, tokenErr := strconv.ParseUint(parts[2], 10, 63)
		path, escapeErr := url.QueryUnescape(parts[4])
		path, pathErr := CleanPath(path)
		if tokenErr == nil && escapeErr == nil && pathErr == nil {
			return Sequencer{Cell: parts[1], Token: token, Exclusive: parts[3] == "x", Path: path}, nil
		}
	}
	return Sequencer{}, Errorf(Code_INVALID_ARGUMENT, "%.80q is not a sequencer; pass a hold's sequencer whole, as in $CHUBBY_SEQUENCER", text)
}
