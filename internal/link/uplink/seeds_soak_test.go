//go:build synctests && soak

package uplink

const loneSeeds, clusterSeeds, faultsPerSeed = 30, 30, 8
