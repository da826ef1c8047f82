package client

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"chubby/internal/wire"
)

// hopeless returns an error once every address has failed, and more waiting would not help.
func (s *search) hopeless() error {
	if len(s.failures) < len(s.wake) {
		return nil
	}
	for address, err := range s.failures {
		switch {
		case errors.Is(err, fs.ErrInvalid):
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "%v", err)
		case shutOut(err):
			return s.turnedAway(address, err)
		case s.endpoints.guessed.Load() && time.Since(s.began) >= devStartup:
			return noCellHere(err.Error())
		}
	}
	return nil
}

// turnedAway adds advice to an error that has none of its own, which is what follows a semicolon.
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
		causes = append(causes, address+": "+cause)
	}
	return strings.Join(causes, "; "), connected
}
