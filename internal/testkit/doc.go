// Package testkit holds the fakes and drivers that tests share: a network in memory (memnet), a Raft
// store in memory (memstore), and one program for each client language (driver). The product imports
// none of them.
package testkit
