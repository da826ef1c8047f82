// Package daemon runs the member that a data folder holds. It only wires together the packages below it:
// member.start lists them in the order in which they start, and member.stop in that in which they stop.
//
// Before a member runs:
//
//	config     the settings, and how they are written
//	datadir    the data folder: its lock, its layout, and the member's identity
//	provision  makes a member: init, join, restore and recover
//	founding   decides whether hosts that share a secret may found a cell
//	preflight  refuses to make a second cell, or to run a second copy of a member
//	advertise  chooses the address that others are told
//
// In every member:
//
//	port       the network port: TLS, and who may connect
//	admit      hands the port's connections out, within the budget of file descriptors
//	discovery  knows who the master is and where the replicas are, and asks them
//	keys       keeps the member's keys up to date, and on the master hands out new ones
//	relay      serves this host's programs, over one link to the master
//	observe    the log, the status and the metrics
//
// In a replica:
//
//	consensus  Raft
//	master     the replicated machine, and on the master its clients
//	enrol      lets new members and credentials in
//	reconcile  makes Raft's voters and the cell's version follow the roster
//	verify     compares the replicas' states
//	rescue     saves the state when the replica's files are gone
//
// Package dev runs a whole cell in one process.
package daemon
