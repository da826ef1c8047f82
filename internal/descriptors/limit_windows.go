package descriptors

// OpenFileLimit is the number of handles that any process may have.
func OpenFileLimit() int { return 1 << 24 }
