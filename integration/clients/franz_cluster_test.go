//go:build soak

package clients

import (
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func TestFranzGoSuiteOnThreeBrokers(t *testing.T) {
	runFranzGoSuite(t, func(t *testing.T, settings harness.Properties) harness.Endpoint {
		return harness.StartCluster(t, 3, settings).Endpoint
	})
}
