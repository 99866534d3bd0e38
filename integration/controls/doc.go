// Package controls drives the test controls of the real binary over HTTP, from
// Python, as a test suite in another language would.
package controls
