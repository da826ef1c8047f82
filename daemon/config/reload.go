package config

import "slices"

// Reload is the settings as they have been read again while a member runs.
type Reload struct {
	Settings Settings
	Masked   []string // the keys that the file sets in vain, since a flag or a variable beats it
	Err      error
}

// Reloadable are the keys whose new values a running member takes. All others need a restart.
var Reloadable = []string{"replace_voter_after", "quota", "snapshot_after", "verify_every", "metrics", "log_level", "log_format"}

// Differing returns the keys whose values are not the same in other.
func (s Settings) Differing(other Settings) (keys []string) {
	others := other.Options()
	for i, option := range s.Options() {
		if option.Value.String() != others[i].Value.String() {
			keys = append(keys, option.Key)
		}
	}
	return keys
}

// Reloaded returns the settings with the reloadable values of next. It names what has changed, and what has not
// although it differs.
func (s Settings) Reloaded(next Settings) (result Settings, changed, needRestart []string, err error) {
	differing, values := s.Differing(next), next.Options()
	for i, option := range s.Options() {
		switch {
		case !slices.Contains(differing, option.Key):
		case slices.Contains(Reloadable, option.Key):
			changed = append(changed, option.Key+"="+values[i].Value.String())
			if err := option.Value.Set(values[i].Value.String()); err != nil {
				return s, nil, nil, err
			}
		default:
			needRestart = append(needRestart, option.Key)
		}
	}
	if err := next.Check(); err != nil { // the next start would fail
		return s, nil, nil, err
	}
	return s, changed, needRestart, s.Check()
}
