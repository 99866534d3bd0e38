// Package monitoring tests the metrics, the dashboard and the alert rules with promtool, and `minnow doctor` with
// clients in other languages.
package monitoring
