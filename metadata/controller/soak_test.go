//go:build soak

package controller

const faultSeeds = 1000
