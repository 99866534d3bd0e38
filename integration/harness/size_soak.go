//go:build soak

package harness

// Size returns soak, or quick when the tests are built without the soak tag.
func Size[Amount any](_, soak Amount) Amount { return soak }
