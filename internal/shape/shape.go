// Package shape has the JSON forms that the command prints with --json, and that the HTTP gateway sends.
// Scripts depend on them, so a form may gain fields, and never loses one. XOf makes an X from the client's value.
package shape

import (
	"errors"
	"time"

	"chubby/daemon/config"
)

// List maps a list. The result is never nil, so that JSON shows an empty one as [].
func List[From, To any](list []From, f func(From) To) []To {
	result := make([]To, len(list))
	for i, item := range list {
		result[i] = f(item)
	}
	return result
}

// ParseSince reads the start of a stretch of history: a time in this host's zone, or a duration before now.
func ParseSince(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	var ago config.Duration
	if ago.Set(text) != nil {
		return time.Time{}, errors.New("give a duration such as 2h or 7d, or a time such as '2027-01-31 14:00'")
	}
	return time.Now().Add(-time.Duration(ago)), nil
}
