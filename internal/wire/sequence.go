package wire

import "fmt"

// SequenceDigits is the width of the number in a sequential name. Every 63-bit number fits, so the names sort as
// their numbers do.
const SequenceDigits = 19

// SequentialName returns the name with a number in a sequence.
func SequentialName(sequence string, number uint64) string {
	return fmt.Sprintf("%s%0*d", sequence, SequenceDigits, number)
}

// SequenceEnd returns a text that sorts after every name in a sequence, and after all paths under those.
func SequenceEnd(sequence string) string { return sequence + string('9'+1) }
