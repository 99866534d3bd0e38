package node

import (
	"math"
	"testing"
)

func TestConnectionsLeaveDescriptorsForFiles(t *testing.T) {
	for limit, want := range map[int32]descriptorShares{
		256:           {files: 64, connections: 128, http: 32},
		65536:         {files: 16384, connections: 48128, http: 512},
		math.MaxInt32: {files: 65536, connections: math.MaxInt32 - 66560, http: 512},
	} {
		if got := shareDescriptors(limit); got != want {
			t.Errorf("a limit of %d is shared as %+v, want %+v", limit, got, want)
		}
	}
}
