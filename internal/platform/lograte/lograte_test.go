package lograte

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsCutShortAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output strings.Builder
		logger := New(slog.New(slog.NewTextHandler(&output, nil)))
		for range 1000 {
			logger.Warn("flood")
		}
		<-time.After(window)
		logger.Warn("later")
		if strings.Count(output.String(), "flood") != linesPerWindow || !strings.HasSuffix(output.String(), "msg=later suppressed=990\n") {
			t.Fatal(output.String())
		}
	})
}
