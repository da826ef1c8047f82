// Package keys rotates a cell's keys while it serves: its authority, its members' keys and certificates, and its
// gossip key. The roster has the public side, in wire.Keys. Private keys go only from member to member, over
// pki.ServiceKeys, and into their identity files.
//
// An administrator's command takes the cell through three steps, each one entry of the log:
//
//	BEGIN   The master makes the next authority. Each member makes a new key, and gets a keyring with a certificate
//	        by every authority. A replica also gets their keys. Nothing depends on the next authority yet, so it
//	        is dropped if its key is lost, or if a member that may have it is removed.
//	SWITCH  Once a majority of the voters has stored that, the next authority is current and the others are
//	        retired. Members fetch their keyrings again, and from then on take no certificate by a retired
//	        authority unless it is pinned. The secret changes in the same entry.
//	FINISH  The command has seen every running member store that.
//
// The pins are the public keys that the roster has for credentials from before the switch, and for members that
// have missed it. So those go on working, and a member that was away can fetch its keyring whenever it is back.
// A thief with the old authority's key can sign a certificate for any name, but not with a pinned public key.
// A retired authority that has no pins admits nobody. It is dropped when a later rotation needs its room.
//
// Every member has a Keeper, which asks the master for a keyring whenever the revision rises. Each request also says
// what the member has stored, which the master logs. Every replica has a Server, which answers if it is the master.
// A master may have been elected before it had fetched its own keyring. It then borrows the authority's key from
// the other replicas, of which a majority has it.
package keys
