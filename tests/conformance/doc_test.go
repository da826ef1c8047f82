// Package conformance runs testdata/script.txt through the Go, C, Python and asyncio clients, each
// against a cell of three replicas. It needs Linux. The script's first lines describe its form.
//
// An interpreter reads requests, a line each, and runs each one concurrently with the others:
//
//	id=7 on=3 do=session.write path=/a data=x%20y
//
// The object that a request opens is known by that request's id, which later ones give as "on".
// The steps of a transaction follow, each after " ; ". The reply repeats a key for each item of a list:
//
//	id=7 status=0 generation=12 size=3
//
// Values are percent-encoded, and a status is a chubby_status.
package conformance
