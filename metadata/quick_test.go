//go:build !soak

package metadata

const faultSeeds = 8
