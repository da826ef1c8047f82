package shape

import (
	"time"
	"unicode/utf8"

	"chubby/client"
)

// Request is a holder of a lock, or a waiter for it.
type Request struct {
	Session    uint64    `json:"session"`
	Token      uint64    `json:"token,omitempty"`
	Principal  string    `json:"principal"`
	Host       string    `json:"host"`
	PID        int       `json:"pid"`
	Note       string    `json:"note"`
	NoteBase64 []byte    `json:"note_base64,omitempty"` // for a note that is not UTF-8
	Since      time.Time `json:"since"`
	Shared     bool      `json:"shared"`
	Limit      int       `json:"limit,omitempty"`
	Broken     bool      `json:"broken"`
}

func RequestOf(r client.Request) Request {
	result := Request{
		Session: r.Session, Token: r.Token, Principal: r.Principal, Host: r.Host, PID: r.PID,
		Note: string(r.Note), Since: r.Since.UTC(), Shared: r.Shared, Limit: r.Limit, Broken: r.Broken,
	}
	if !utf8.Valid(r.Note) {
		result.NoteBase64 = r.Note
	}
	return result
}

// Lock is an item of `chubby locks`.
type Lock struct {
	Path        string    `json:"path"`
	Holders     []Request `json:"holders"`
	Waiters     []Request `json:"waiters"`
	HolderCount int       `json:"holder_count"`
	WaiterCount int       `json:"waiter_count"`
	Delayed     bool      `json:"delayed"`
}

func LockOf(l client.LockInfo) Lock {
	return Lock{l.Path, List(l.Holders, RequestOf), List(l.Waiters, RequestOf), l.HolderCount, l.WaiterCount, l.Delayed}
}
