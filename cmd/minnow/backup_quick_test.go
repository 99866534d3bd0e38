//go:build !soak

package main

const backupsUnderLoad = 4
