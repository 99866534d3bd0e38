//go:build !soak

package harness

// Size returns quick, or soak when the tests are built with the soak tag.
func Size(quick, _ int) int { return quick }
