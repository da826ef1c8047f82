// Package web has what `chubby http` and `chubby ui` share: a server whose connections are bounded, the checks on
// who may ask, and the forms of queries, answers and errors.
package web
