//go:build !soak

package datacmd

const backupsUnderLoad = 4
