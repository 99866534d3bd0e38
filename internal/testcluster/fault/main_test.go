package fault_test

import (
	"testing"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/internal/testcluster/fault"
)

func TestMain(m *testing.M) {
	fault.PlaceOf = api.ErrorPlace
	m.Run()
}
