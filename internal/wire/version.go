package wire

// A cell's version says which commands its log may hold, and by which rules and limits they apply.
// It is part of the replicated state, and rises once every replica can run the next.
const (
	// CellVersion1 is that of the first release. A member or a cell that names no version has this one.
	CellVersion1 = 1
	// CellVersion2 bounds the cost of an entry and all replicated state, keeps timers across
	// fail-overs, and lets the replicas compare their states.
	CellVersion2 = 2
	// NewestCellVersion is the highest that this build can run. It runs every earlier one too.
	NewestCellVersion = CellVersion2
)
