package descriptors

// openFileLimit is the number of handles that any process may have.
func openFileLimit() int { return 1 << 24 }
