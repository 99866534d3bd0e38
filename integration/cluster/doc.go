// Package cluster tests clusters of real processes under faults, restarts and changes of membership.
//
// A test that runs for a time takes ten minutes with the soak tag, and seconds without. MINNOW_TEST_DURATION, such as
// 90s, sets another time.
package cluster
