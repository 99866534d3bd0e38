//go:build !soak

package harness

// Size returns quick, or soak when the tests are built with the soak tag.
func Size[Amount any](quick, _ Amount) Amount { return quick }
