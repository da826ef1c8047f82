package wire

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Validate checks the arguments of a session's command against the rules and limits that need no
// state, and cleans its paths in place. The client calls it to fail early; the master, to keep
// the command out of the log. The machine calls it too and keeps its errors as replies, so what it
// refuses, and in which words, is part of cell version 1 and must not change.
func (c *Command) Validate() *Error {
	if len(c.Acks) > MaxCallsInFlight {
		return Errorf(Code_LIMIT_EXCEEDED, "a call acknowledges more than %d others", MaxCallsInFlight)
	}
	switch op := c.Op.(type) {
	case *Command_Edit:
		return op.Edit.validate()
	case *Command_Acquire:
		return op.Acquire.validate()
	case *Command_SetNote:
		return checkNote(op.SetNote.Note)
	case *Command_ForceRelease:
		return clean(&op.ForceRelease.Path)
	case *Command_Release, *Command_Abandon, *Command_CloseSession, *Command_ExpireSession,
		*Command_AddInvitation, *Command_RevokeInvitation, *Command_AddCredential,
		*Command_RevokeCredential, *Command_RemoveMember:
		return nil
	case *Command_RotateKeys, *Command_Transfer, *Command_BackupSaved:
		return nil
	}
	return Errorf(Code_INVALID_ARGUMENT, "the cell does not know this call; upgrade its members")
}

// NeedsPreparing reports whether the master works on a command, and may refuse it, before it
// goes into the log.
func (c *Command) NeedsPreparing() bool {
	return c.GetAddCredential() != nil || c.GetRemoveMember() != nil || c.GetRotateKeys() != nil || c.GetTransfer() != nil
}

// Validate checks a query and cleans its paths in place.
func (q *Query) Validate() *Error {
	switch q.Kind {
	case Query_SESSIONS, Query_ROSTER, Query_BACKUP, Query_CREDENTIALS, Query_KEYS, Query_VERIFY, Query_TRAFFIC:
		return nil
	case Query_HISTORY:
		return cmp.Or(q.History.validate(), clean(&q.Path))
	case Query_CHECK:
		if q.Guard == nil {
			return Errorf(Code_INVALID_ARGUMENT, "a check needs a sequencer")
		}
		return clean(&q.Guard.Path)
	}
	return clean(&q.Path)
}

func (f *HistoryFilter) validate() *Error {
	const maxActions = 64
	if len(f.GetActions()) > maxActions || f.SizeVT() > MaxPathBytes {
		return Errorf(Code_LIMIT_EXCEEDED, "the history's filter is too long; the limit is %d actions, and %d bytes in all", maxActions, MaxPathBytes)
	}
	if f.GetPrincipal() == "" {
		return nil
	}
	return checkPrincipals([]string{f.Principal})
}

// CheckLease checks the length of a session's lease.
func CheckLease(lease time.Duration) *Error {
	if lease < MinLease || lease > MaxLease {
		return Errorf(Code_INVALID_ARGUMENT, "a lease of %v is out of range; choose %gs to %gs", lease, MinLease.Seconds(), MaxLease.Seconds())
	}
	return nil
}

// CheckLockDelay checks the length of a lock-delay.
func CheckLockDelay(delay time.Duration) *Error {
	switch {
	case delay < 0:
		return Errorf(Code_INVALID_ARGUMENT, "a lock-delay cannot be negative")
	case delay > MaxLockDelay:
		return Errorf(Code_LIMIT_EXCEEDED, "a lock-delay of %v is past the limit of %gs", delay, MaxLockDelay.Seconds())
	}
	return nil
}

func clean(path *string) *Error {
	cleaned, err := CleanPath(*path)
	if err == nil && cleaned != *path {
		*path = cleaned
	}
	return err
}

func (e *Edit) validate() *Error {
	if n := len(e.Steps) + len(e.Guards); n > MaxEditSteps {
		return Errorf(Code_LIMIT_EXCEEDED, "the transaction has %d steps; the limit is %d, so split it", n, MaxEditSteps)
	}
	for _, step := range e.Steps {
		if err := step.validate(); err != nil {
			return err
		}
	}
	for _, guard := range e.Guards {
		if err := clean(&guard.Path); err != nil {
			return err
		}
	}
	if size := e.SizeVT(); size > MaxEditBytes {
		return Errorf(Code_LIMIT_EXCEEDED, "the transaction has %d bytes; the limit is %d (4 MiB), so split it", size, MaxEditBytes)
	}
	return nil
}

func (s *Step) validate() *Error {
	if err := clean(&s.Path); err != nil {
		return err
	}
	if _, known := Step_Kind_name[int32(s.Kind)]; !known {
		return Errorf(Code_INVALID_ARGUMENT, "the cell does not know this step; upgrade its members")
	}
	if len(s.Data) > MaxFileBytes {
		return Errorf(Code_LIMIT_EXCEEDED, "the contents for %q are past the limit of %d bytes (1 MiB) a file; split them, or store them elsewhere and keep their address here", s.Path, MaxFileBytes)
	}
	for _, list := range []*Principals{s.Acl.GetRead(), s.Acl.GetWrite(), s.Acl.GetAdmin()} {
		if err := checkPrincipals(list.GetNames()); err != nil {
			return err
		}
	}
	return nil
}

func checkPrincipals(names []string) *Error {
	if len(names) > MaxACLEntries {
		return Errorf(Code_LIMIT_EXCEEDED, "an access list has %d principals; the limit is %d", len(names), MaxACLEntries)
	}
	for _, name := range names {
		if name == "" || len(name) > MaxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return Errorf(Code_INVALID_ARGUMENT, "bad principal %.300q: write a credential's name, user@member, user@*, *@member or *", name)
		}
	}
	return nil
}

func (a *Acquire) validate() *Error {
	if err := clean(&a.Path); err != nil {
		return err
	}
	if a.Limit > 0 && !a.Shared {
		return Errorf(Code_INVALID_ARGUMENT, "only a shared lock takes a limit")
	}
	if err := CheckLockDelay(time.Duration(a.LockDelayMs) * time.Millisecond); err != nil {
		return err
	}
	return checkNote(a.Note)
}

func checkNote(note []byte) *Error {
	if len(note) > MaxNoteBytes {
		return Errorf(Code_LIMIT_EXCEEDED, "the note has %d bytes; the limit is %d, so keep larger data in a file", len(note), MaxNoteBytes)
	}
	return nil
}
