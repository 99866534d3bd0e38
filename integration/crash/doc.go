// Package crash kills the real minnow binary under load, and damages its files while it is down.
package crash
