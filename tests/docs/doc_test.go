// Package docs holds the README and the manual to the product: their samples run (on Linux), their
// links lead somewhere, and the tests that they name exist.
package docs
