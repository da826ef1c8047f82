package config

import (
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "12": 12 * time.Second, "+5": 5 * time.Second, "5.": 5 * time.Second, "0.3": 300 * time.Millisecond,
		".007": 7 * time.Millisecond, "1e3": 1000 * time.Second, "500ms": 500 * time.Millisecond, "1h30m": 90 * time.Minute,
		"7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "0d": 0, "106751d": 106751 * day,
		" 10 s\r\n": 10 * time.Second, "1d 2h 30m": day + 150*time.Minute, "250 µs": 250 * time.Microsecond,
	} {
		var d Duration
		if err := d.Set(text); err != nil || time.Duration(d) != want {
			t.Errorf("%q: got %v and %v; want %v", text, &d, err, want)
		}
	}
	for _, text := range []string{"", "-1", "-1s", "-1d", "NaN", "Inf", "1e10", "soon", "d", "1d2", "1d-2h", "1h30", "1 2", "1 2s", "1,5s", "1M", "106752d"} {
		if err := new(Duration).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]string{
		"2Gi": "2GiB", "512Mi": "512MiB", "64ki": "64KiB", "1Ti": "1TiB", "2G": "2GiB", "1MB": "1MB", " 1.5 GiB ": "1536MiB", "1025": "1025",
	} {
		var s Size
		if err := s.Set(text); err != nil || s.String() != want {
			t.Errorf("%q: got %v and %v; want %v", text, &s, err, want)
		}
	}
	for _, text := range []string{"", "0", "-1Gi", "Gi", "2i", "1,5Gi", "1e30"} {
		if err := new(Size).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
