package daemon

import (
	"cmp"
	"strings"
	"time"

	"chubby/daemon/config"
)

// reload takes what it can of new settings, and says what it has done. Nothing in it stops the member. It runs on
// the goroutine that starts and stops the member, which alone uses m.reloaded.
func (m *member) reload(read config.Reload) {
	old := m.reloaded
	next, changed, needRestart, err := old.Reloaded(read.Settings)
	if err = cmp.Or(read.Err, err); err == nil && next.Metrics != old.Metrics {
		err = m.moveMetrics(old, next)
	}
	if err != nil {
		m.logger.Error("cannot reload the settings, and keeps all as they were", "error", err)
		return
	}
	m.reloaded = next
	if r := m.replica; r != nil {
		r.server.SetQuota(uint64(next.Quota))
		r.node.SetSnapshotBytes(uint64(next.SnapshotAfter))
		r.voters.SetReplaceAfter(time.Duration(next.ReplaceVoterAfter))
		if next.VerifyEvery != old.VerifyEvery {
			r.verifier.Reschedule(time.Duration(next.VerifyEvery))
		}
	}
	m.log.Configure(next)
	if r := m.replica; r != nil {
		if stored := r.server.Stats().StoredBytes; stored > r.server.Quota() {
			m.logger.Warn("the quota is below what is stored, so while this replica is the master, nothing can be added", "quota", next.Quota.String(), "stored_bytes", stored)
		}
	}
	if len(read.Masked) > 0 {
		m.logger.Warn("a flag or a variable beats what the file says of these settings", "settings", strings.Join(read.Masked, ","))
	}
	if len(needRestart) > 0 {
		m.logger.Warn("these settings keep their old values until a restart", "settings", strings.Join(needRestart, ","))
	}
	m.log.Announce("reloaded the settings", "changed", cmp.Or(strings.Join(changed, " "), "nothing"))
}

// moveMetrics gives up the old address first, since the new one may have the same port.
func (m *member) moveMetrics(old, next config.Settings) error {
	complain := func(err error) { m.logger.Error("serves no metrics", "error", err) }
	serveAt := func(settings config.Settings) error {
		if m.stopMetrics != nil {
			m.stopMetrics()
			m.stopMetrics = nil
		}
		return m.startMetrics(settings, complain)
	}
	err := serveAt(next)
	if err != nil {
		if err := serveAt(old); err != nil {
			complain(err)
		}
	}
	return err
}
