//go:build !soak

package differential

const randomSeeds = 3

func slowScenarios() []scenario { return nil }
