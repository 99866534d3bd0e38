//go:build synctests && !soak

package uplink

const loneSeeds, clusterSeeds, faultsPerSeed = 1, 1, 3
