package broker

import (
	"context"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/sim"
)

// storageOf returns openDisk, unless the broker is part of a simulation.
func storageOf(ctx context.Context) storageOpener {
	disk, simulated := sim.DiskOf(ctx)
	if !simulated {
		return openDisk
	}
	return func(settings *config.Settings) (*storage, error) {
		return openStorage(disk.Files, settings.DataDir(), disk.Metadata, settings)
	}
}
