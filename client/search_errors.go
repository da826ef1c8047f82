package client

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wire"
)

// finalError returns an error once every address has failed, and more waiting would not help.
func (s *search) finalError() error {
	if len(s.failures) < len(s.wake) {
		return nil
	}
	var otherVersion error
	otherVersions := 0
	for address, err := range s.failures {
		switch {
		case errors.Is(err, fs.ErrInvalid):
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
		case s.shutOut(err):
			return s.turnedAway(address, err)
		case errors.Is(err, pki.ErrVersion):
			otherVersion, otherVersions = s.turnedAway(address, err), otherVersions+1
		case errors.Is(err, ErrInvalidArgument):
			otherVersion, otherVersions = err, otherVersions+1
		case s.endpoints.guessed.Load() && time.Since(s.began) >= devStartup:
			return noCellHere(err.Error())
		}
	}
	if otherVersions == len(s.failures) && s.leaseLeft == nil {
		return otherVersion
	}
	return nil
}

// shutOut reports whether a failure to connect is one that waiting does not mend.
//
// A session has locks to lose, so it is slow to believe that. A firewall that is being reloaded fails
// connections with EPERM for a moment, and one wiped host may answer as another cell while the others restart.
func (s *search) shutOut(err error) bool {
	switch {
	case errors.Is(err, pki.ErrRefused):
		return true
	case errors.Is(err, pki.ErrWrongCell):
		return !s.leaseRuns()
	}
	return errors.Is(err, fs.ErrPermission) && s.endpoints.local && s.leaseLeft == nil
}

// turnedAway makes the error for being shut out. Errors give their advice after a semicolon, and this
// adds some to one that has none.
func (s *search) turnedAway(address string, err error) error {
	text := err.Error()
	if !s.endpoints.local {
		text = address + ": " + text
		if !strings.Contains(text, "; ") {
			text += "; get current credentials for this cell with `chubby credentials issue`"
		}
	}
	return wire.Errorf(wire.Code_PERMISSION_DENIED, "%s", text)
}

func (s *search) giveUp(ctx context.Context) error {
	if err := interrupted(ctx); !errors.Is(err, ErrTimeout) {
		return err
	}
	causes, connected := s.causes()
	switch {
	case s.endpoints.guessed.Load():
		return noCellHere(causes)
	case !connected && !s.reached:
		return wire.Errorf(wire.Code_UNAVAILABLE, "cannot reach the cell (%s); check that its daemons are running and that the address is right", causes)
	case s.hello.GetHello().Status: // which needs no master
		return wire.Errorf(wire.Code_UNAVAILABLE, "no member answered in time (%s); check that its daemon is not stopped or overloaded", causes)
	}
	return wire.Errorf(wire.Code_UNAVAILABLE, "the cell has no master that can be reached (%s); a majority of its voters must be running, and `chubby status` shows which are", causes)
}

// causes says what became of each address, and whether any took the connection.
func (s *search) causes() (text string, connected bool) {
	var causes []string
	for _, address := range s.endpoints.all() {
		cause := cmp.Or(s.failures[address], errNoAnswer).Error()
		if s.greeted[address] {
			cause, connected = "connected", true
		}
		causes = append(causes, address+": "+strings.TrimPrefix(cause, "connect to "+address+": "))
	}
	return strings.Join(causes, "; "), connected
}
