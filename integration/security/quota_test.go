//go:build soak

package security

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// The warm-up uses up the burst that a quota's window allows at first.
func TestQuotaHoldsALibrdkafkaProducer(t *testing.T) {
	t.Parallel()
	const bytesPerSecond = 1_000_000
	broker := harness.StartBroker(t, nil)
	broker.CreateTopic(t, topic, 1, nil)
	quota := fmt.Sprint("producer_byte_rate=", bytesPerSecond)
	tool(t, broker, "configs", "--alter", "--client", "flood", "--add-config", quota)
	requireText(t, tool(t, broker, "configs", "--describe", "--client", "flood"), quota)

	output := harness.Output(t, harness.Python(t, "testdata/flood.py", broker.Address, topic, "flood", "15", "45"))
	rate, err := strconv.ParseFloat(strings.TrimSpace(output), 64)
	harness.Must(t, err)
	t.Logf("%.0f bytes a second", rate)
	if math.Abs(rate/bytesPerSecond-1) > 0.1 {
		t.Errorf("the rate is not within 10%% of %d", bytesPerSecond)
	}
}
