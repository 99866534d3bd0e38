//go:build synctests && !soak

package uplink

const loneSeeds, clusterSeeds = 2, 1
