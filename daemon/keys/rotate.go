package keys

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	borrowTimeout = 2 * time.Second
	borrowPause   = 200 * time.Millisecond
	// maxLoose leaves room for every authority of the roster, and as many from steps that failed.
	maxLoose = 2 * (wire.MaxAuthorities + 1)
)

// Prepare completes or refuses an administrator's step, before it is proposed.
func (s *Server) Prepare(step *wire.RotateKeys) error {
	roster, _ := s.config.Cell.Roster()
	switch step.Step {
	case wire.RotateKeys_BEGIN:
		current, _, err := s.Current(roster)
		if err != nil {
			return err
		}
		next, err := pki.NewAuthorityFor(current.Cell())
		if err != nil {
			return err
		}
		s.hold(next)
		step.Current, step.Next = current.Certificate(), next.Certificate()
	case wire.RotateKeys_SWITCH:
		return s.checkStored(roster, step.Stage)
	}
	return nil
}

// checkStored wants the next authority's key on a majority of the voters' disks. Any later master then reaches one.
func (s *Server) checkStored(roster *wire.Roster, stage uint64) error {
	voters, stored := 0, 0
	for _, server := range s.config.Servers() {
		if server.Voter {
			if voters++; roster.Member(server.ID).GetStage() >= stage {
				stored++
			}
		}
	}
	if stored <= voters/2 {
		return wire.Errorf(wire.Code_UNAVAILABLE, "only %d of %d voters have stored the new keys; their logs say why", stored, voters)
	}
	return nil
}

func (s *Server) hold(signer *pki.Authority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.loose, func(held *pki.Authority) bool { return held.Fingerprint() == signer.Fingerprint() }) {
		s.loose = append(s.loose[max(0, len(s.loose)+1-maxLoose):], signer)
	}
}

// Lead sees that the master has the key of every authority in the roster. It lasts until ctx ends with the term.
func (s *Server) Lead(ctx context.Context, log *slog.Logger) {
	lacks := func(authority *wire.Authority) bool { return s.signer(authority) == nil }
	for ctx.Err() == nil {
		roster, changed := s.config.Cell.Roster()
		keys := roster.GetKeys()
		if !slices.ContainsFunc(keys.All(), lacks) {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		if s.borrow(ctx); keys.Next != nil && lacks(keys.Next) {
			abandon := &wire.RotateKeys{Step: wire.RotateKeys_ABANDON, Stage: keys.Stage}
			if _, err := s.config.Cell.Propose(ctx, &wire.Command{Op: &wire.Command_RotateKeys{RotateKeys: abandon}}, nil); err == nil {
				log.Warn("no replica in reach has the next authority's key, so the rotation must begin again")
			}
		}
		wait.SleepOrWake(ctx, borrowPause, changed)
	}
}

func (s *Server) borrow(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, borrowTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, other := range s.config.OtherReplicas() {
		asking.Go(func() {
			answer, _ := s.config.Dial.ask(ctx, other.Address, other.ID, request{Borrow: true}) // Lead sees what is still lacking
			for _, text := range answer.Signers {
				if signer, err := pki.ParseAuthority(text); err == nil {
					s.hold(signer)
				}
			}
		})
	}
	asking.Wait()
}
