package config

import (
	"testing"

	"chubby/internal/wire"
)

// A file is refused as bad usage, or else gives settings that are the same after they have been saved.
func FuzzSettingsFile(f *testing.F) {
	for _, settings := range []Settings{Default(), changedSettings()} {
		saved, err := settings.Marshal()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(saved))
	}
	for _, text := range []string{
		"\uFEFFquota = '1.5 Gi'\r\nsnapshot_after = 1e3", "quota = '9007199254740993KB'", "failover_timeout = 0.25\nverify_every = '1.5d 2h'",
		"seeds = ['a:1', '[::1]', 'b, c']\nagent = true\nexpect = 3", "[listen]\nport = 1", "'log_level'.x = [[1], {a = 2}]", "socket = \"\\u0000\\n\"",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := loadText(text)
		for _, refusal := range []error{err, settings.Check()} {
			if refusal != nil && wire.CodeOf(refusal) != wire.Code_INVALID_ARGUMENT {
				t.Fatalf("it is refused with %v: %v", wire.CodeOf(refusal), refusal)
			}
		}
		if err != nil {
			return
		}
		saved, err := settings.Marshal()
		must(t, err)
		again, err := loadText(string(saved))
		must(t, err)
		if !again.Equal(settings) {
			t.Fatalf("saving has turned %+v into %+v", settings, again)
		}
	})
}
