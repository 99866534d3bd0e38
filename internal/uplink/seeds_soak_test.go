//go:build synctests && soak

package uplink

const loneSeeds, clusterSeeds = 100, 100
