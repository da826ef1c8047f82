package wire

import (
	"math"
	"strings"
	"testing"
)

func TestSequencerSurvivesShellsAndPasting(t *testing.T) {
	want := Sequencer{Cell: "c1", Token: math.MaxInt64, Exclusive: true, Path: `/a b/$x:'"+%2F;é`}
	text := want.String()
	if strings.ContainsAny(text, ` $'";é`) {
		t.Errorf("%s needs quoting", text)
	}
	if got, err := ParseSequencer(" " + text + "\r\n"); got != want || err != nil {
		t.Errorf("%s reads as %+v, %v", text, got, err)
	}
}

func TestMalformedSequencerIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "seq2:c:1:x:/a", "seq1:c:1:x", "seq1:c:1:x:/a:b", "seq1:c:-1:x:/a", "seq1:c:9223372036854775808:x:/a", "seq1:c:1:y:/a", "seq1:c:1:x:a", "seq1:c:1:x:/%",
	} {
		if _, err := ParseSequencer(text); err.GetCode() != Code_INVALID_ARGUMENT {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}

func FuzzSequencer(f *testing.F) {
	f.Add("seq1:cell:7:x:/a/b")
	f.Add("seq1:cell:7:s://a+b%3A/\n")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := ParseSequencer(text); err == nil {
			if again, err := ParseSequencer(s.String()); again != s || err != nil {
				t.Fatalf("%+v comes back as %+v, %v", s, again, err)
			}
		}
	})
}
