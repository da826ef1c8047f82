// Package subtree carries a subtree from one process to another, whole at first and then by its changes. The master
// uses it to send, a client to receive, and a relay for both. It has no I/O, clock or lock.
//
//	Source   a subtree at one revision: the machine's, or a Tree that was received
//	Journal  which paths the latest revisions changed
//	Feed     what one receiver has, and the pages that bring it up to date
//	Pins     the bound on the old revisions that feeds are still sending from
//	Copy     puts pages together, and shows a revision only once all of it has come
//
// Say that a receiver has revision 40, and that 41 writes /t/a, and 42 writes it again and deletes /t/b.
//
//  1. Its Feed finds 40 in the Journal, followed by three changes.
//  2. It skips the first, since the Source has a later version of /t/a, and encodes the other two.
//  3. They fit one page, which is both the first and the last of this update. The Copy goes from 40 to 42.
//
// Had they not fitted, the Feed would have frozen the Source and sent the rest from that, whatever came after 42. Had
// the Journal forgotten 40, it would have sent the whole subtree, and the Copy would have worked out what differs.
// So a slow receiver costs its sender no queue, and skips revisions.
package subtree
