package client

import (
	"maps"
	"os"
	"sync"
	"time"

	"chubby/internal/pki"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

// renewalPollInterval is how often a credentials file is read again.
const renewalPollInterval = time.Second

// renewals has the sessions that use each credentials file. One goroutine reads each file, for as long as it has any.
var renewals = struct {
	sync.Mutex // guards byPath
	byPath     map[string]map[*Session]bool
}{byPath: map[string]map[*Session]bool{}}

// followCredentials has a session go on with new credentials when its file is replaced.
func followCredentials(s *Session) {
	path := s.endpoints.credentialsPath
	if path == "" {
		return
	}
	renewals.Lock()
	defer renewals.Unlock()
	if renewals.byPath[path] == nil {
		renewals.byPath[path] = map[*Session]bool{}
		go pollCredentials(path)
	}
	renewals.byPath[path][s] = true
}

func pollCredentials(path string) {
	for {
		time.Sleep(renewalPollInterval)
		sessions := sessionsUsing(path)
		if len(sessions) == 0 {
			return
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe has been read once, and would block
			continue
		}
		if latest, err := pki.LoadCredentials(path); err == nil { // it may be half written
			for s := range sessions {
				s.renewCredentials(latest)
			}
		}
	}
}

func sessionsUsing(path string) map[*Session]bool {
	renewals.Lock()
	defer renewals.Unlock()
	sessions := renewals.byPath[path]
	if maps.DeleteFunc(sessions, func(s *Session, _ bool) bool { return wait.IsClosed(s.Done()) }); len(sessions) == 0 {
		delete(renewals.byPath, path)
	}
	return maps.Clone(sessions)
}

// renewCredentials connects again with the latest credentials, so that the session outlasts the old ones. The cell
// would end the session if they were another principal's, or if its master were of version 1.
func (s *Session) renewCredentials(latest *pki.Credentials) {
	s.mu.Lock()
	defer s.mu.Unlock()
	used, renewed := s.conn.credentials.Identity, latest.Identity
	if renewed.ID == used.ID || renewed.Cell != used.Cell || renewed.Name != used.Name || renewed.Role != used.Role ||
		s.conn.newestVersion < wire.CellVersion2 || s.status.ended() {
		return
	}
	s.endpoints.credentials.Store(latest)
	s.endpoints.spare.drop()
	if s.conn.up() && !s.conn.searching() {
		s.moveLocked(&wire.Move{Address: s.conn.address})
	}
}
