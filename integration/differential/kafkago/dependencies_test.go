//go:build soak

package kafkago

// kafka-go's tests import these. Naming them here keeps go mod tidy from dropping them.
import (
	_ "github.com/segmentio/kafka-go/sasl/scram"
	_ "github.com/stretchr/testify/require"
	_ "golang.org/x/net/nettest"
)
