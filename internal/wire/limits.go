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

// KeepAliveDelay is the longest that a relay keeps a KeepAlive, so as to send it together with others.
func KeepAliveDelay(lease time.Duration) time.Duration { return min(lease/32, 400*time.Millisecond) }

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
	MaxCheckedWriters = 1 << 20                     // in the distinct write lists below what one transaction deletes, from cell version 2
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

// What one principal may have, so that one which leaks leaves room for the others.
const (
	// Once the cell has CrowdedSessions, only a principal with fewer than SpareSessions may open more.
	CrowdedSessions = 200000
	SpareSessions   = 1024
	// MaxPrincipalWatches is on one member, for all its sessions together.
	MaxPrincipalWatches = 262144
	// Once the master has CrowdedSubscriptions, only a member with fewer than SpareSubscriptions may make more.
	CrowdedSubscriptions = 524288
	SpareSubscriptions   = 1024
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
	// MaxAuthorities is the current one and the retired.
	MaxAuthorities = 8
	// MaxRetiredSecrets is how many the cell remembers, so as never to take one up again.
	MaxRetiredSecrets = 4096
	// MaxIssuers is how many principals may have issued credentials to one another in a row.
	MaxIssuers = 8
	// MaxCredentialAddresses are in one credentials file.
	MaxCredentialAddresses = 16
)

// Subtrees that are read or followed as one value.
const (
	// MaxTreeBytes is what the nodes of one count against the quota, and their paths.
	MaxTreeBytes = 64 << 20
	// MaxPinnedBytes is for the old revisions that a master, or a relay, is still sending to slow readers.
	MaxPinnedBytes = 256 << 20
	// MaxFollowedBytes is for a relay's copies of all the subtrees that its clients follow.
	MaxFollowedBytes = 256 << 20
)

// Flow control. A client keeps within the windows by making further calls wait.
const (
	QueryWindow        = 64      // unanswered queries of a session
	CommandWindowBytes = 8 << 20 // unanswered edits of a session
	MaxPageBytes       = 1 << 20 // of a listing
	MaxFrameBytes      = 6 << 20
	MaxBatchBytes      = 1 << 20   // a Raft entry takes no further command past this
	MaxQueuedBytes     = 64 << 20  // commands that the master has accepted and not yet applied
	SmallBytes         = 8 << 10   // an edit or an answer of less than this waits for no window
	AnswerWindowBytes  = 512 << 10 // further large answers wait while a client has yet to read this much
	LaggingBytes       = 8 << 20   // a client that has yet to read this much gets a resync in place of events
	MaxUnsentBytes     = 128 << 20 // on one link
	MaxBufferedBytes   = 128 << 20 // for all the clients of one daemon
	MaxRecentChanges   = 16384     // kept by each replica, for watches that reconnect
)

// TooManyWatches is the error of a session that has MaxWatches.
func TooManyWatches() *Error {
	return Errorf(Code_LIMIT_EXCEEDED, "the session has %d watches, which is the limit; watch a directory instead of its files", MaxWatches)
}
