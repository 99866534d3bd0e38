package cli

import (
	"math"
	"time"

	"github.com/minnow/minnow/internal/platform/units"
)

// Duration is a flag that takes a duration as people type it, such as "90s" or "2 minutes".
type Duration time.Duration

// String implements pflag.Value. It is "0" for zero, so that the help shows no default.
func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type implements pflag.Value.
func (d *Duration) Type() string { return "duration" }

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	millis, err := units.ParseDuration(text)
	*d = Duration(time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
	return err
}
