package wire

import "time"

// Leases and delays.
const (
	DefaultLease = 12 * time.Second
	MinLease     = time.Second
	MaxLease     = 60 * time.Second
	MaxLockDelay = 60 * time.Second
	CacheLease   = time.Second
	// CacheIdle is how long after its cache lease a session still counts as one that may be caching.
	CacheIdle = 2 * time.Second
)

// Sizes of what users store.
const (
	MaxFileBytes      = 1 << 20
	MaxNoteBytes      = 4 << 10
	MaxPathBytes      = 4 << 10
	MaxNameBytes      = 255
	MaxPathDepth      = 64 // names in the path of a new node, from cell version 2
	MaxEditSteps      = 1000
	MaxEditNodes      = 16384                       // made by one transaction, from cell version 2
	MaxEditNames      = MaxEditSteps * MaxPathDepth // in the paths of one transaction, from cell version 2
	MaxEditBytes      = 4 << 20                     // paths and data of one transaction
	MaxACLEntries     = 256                         // in each list
	DefaultQuotaBytes = 2 << 30
)

// What one session may have at once.
const (
	MaxCallsInFlight  = 16384 // waiting lock requests included
	MaxLockRequests   = 131072
	MaxEphemeralFiles = 65536
	MaxWatches        = 4096
	MaxCacheEntries   = 131072
	MaxCacheBytes     = 64 << 20
	MaxQueuedEvents   = 4096 // for each watch; past it they merge into one resync
)

// What one cell may have at once.
const (
	MaxSessions    = 250000
	MaxMembers     = 4096
	MaxCredentials = 16384
	MaxInvitations = 1024
)

// Bounds on the replicated state that is not files, from cell version 2.
const (
	// PlainLockBytes of a lock request's path and note are free. The rest counts against the quota.
	PlainLockBytes = 512
	// MaxCellLockRequests are held, awaited or in a lock-delay at once. Past that, each session may
	// still have SpareLockRequests, so that one client that leaks locks stops no other's election.
	MaxCellLockRequests = 1 << 20
	SpareLockRequests   = 4
	// MaxReplyBytes is for the replies that clients have not yet acknowledged, in the whole cell.
	MaxReplyBytes = 256 << 20
	// MaxIdentities is how many members and credentials a cell has ever had: it remembers the revoked.
	MaxIdentities = 131072
	// MaxCredentialAddresses are in one credentials file.
	MaxCredentialAddresses = 16
)

// Flow control. A client keeps within the windows by making further calls wait.
const (
	QueryWindow        = 64      // unanswered queries of a session
	CommandWindowBytes = 8 << 20 // unanswered edits of a session
	MaxPageBytes       = 1 << 20 // of a listing
	MaxFrameBytes      = 6 << 20
	MaxBatchBytes      = 1 << 20  // a Raft entry takes no further command past this
	MaxQueuedBytes     = 64 << 20 // commands that the master has accepted and not yet applied
	PauseUnsentBytes   = 4 << 20  // the master stops reading a link with this much unsent
	MaxUnsentBytes     = 128 << 20
	MaxRecentChanges   = 16384 // kept by each replica, for watches that reconnect
)
