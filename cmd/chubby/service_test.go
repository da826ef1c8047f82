package main

import "testing"

func TestARerunKnowsItsOwnListenAddress(t *testing.T) {
	for _, c := range []struct {
		asked, saved string
		same         bool
	}{
		{"10.0.0.1", "10.0.0.1:7470", true},
		{"10.0.0.1:0", "10.0.0.1:40123", true},
		{"[fd00::7]", "[fd00::7]:7470", true},
		{"fd00::7", "[fd00::7]:7470", true},
		{"10.0.0.1", "10.0.0.1:7480", false},
		{"10.0.0.1:7480", "10.0.0.1:7470", false},
		{"0.0.0.0", "127.0.0.1:7470", false},
	} {
		if savedAs(c.asked, c.saved) != c.same {
			t.Errorf("savedAs(%q, %q) is not %v", c.asked, c.saved, c.same)
		}
	}
}
