package cell

import (
	"errors"
	"testing"

	"chubby/client"
)

// OK fails the test on an error.
func OK(t testing.TB, err error) { t.Helper(); must(t, err) }

// Fails fails the test unless err is of the wanted kind.
func Fails(t testing.TB, err, want error) {
	t.Helper()
	Expect(t, errors.Is(err, want), "got error %v, want %v", err, want)
}

// Expect fails the test unless the condition holds.
func Expect(t testing.TB, condition bool, format string, args ...any) {
	t.Helper()
	if !condition {
		t.Fatalf(format, args...)
	}
}

// Write writes a file.
func Write(t testing.TB, s *client.Session, path, data string) client.Stat {
	t.Helper()
	stat, err := s.Write(Context(t), path, []byte(data), client.WriteOptions{})
	must(t, err)
	return stat
}

// Reads fails the test unless a file has the wanted contents.
func Reads(t testing.TB, s *client.Session, path, want string) {
	t.Helper()
	data, _, err := s.Read(Context(t), path)
	must(t, err)
	Expect(t, string(data) == want, "%s reads %.80q, want %.80q", path, data, want)
}

// Lock waits for a lock.
func Lock(t testing.TB, s *client.Session, path string, options client.LockOptions) *client.Hold {
	t.Helper()
	hold, err := s.Lock(Context(t), path, options)
	must(t, err)
	return hold
}

// Stands fails the test unless both its holder and the cell count a hold as standing.
func Stands(t testing.TB, s *client.Session, hold *client.Hold) {
	t.Helper()
	must(t, hold.WaitValid(Context(t)))
	_, err := s.Check(Context(t), hold.Sequencer(), client.CheckOptions{})
	must(t, err)
}

// Background starts a call, and returns what waits for its results.
func Background[T any](call func() (T, error)) func() (T, error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = call()
	}()
	return func() (T, error) {
		<-done
		return value, err
	}
}
