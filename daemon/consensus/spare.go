package consensus

import (
	"time"

	"chubby/internal/wait"
)

// spareInterval is the least time between two requests to a member whose last answer was not needed.
const spareInterval = time.Millisecond

// restSpare holds back the next request to a member that has answered after a majority had.
//
// In a cell of three, an entry or a round needs only the quicker follower. Under load the other then gets several entries
// in one request and one sync, and the leader sends and reads fewer messages. If the quicker one stalls, a commit
// is late by at most spareInterval, and the two change places.
func (n *Node) restSpare(askedAt time.Time) {
	if left := spareInterval - time.Since(askedAt); left > 0 {
		wait.Sleep(n.ctx, left)
	}
}
