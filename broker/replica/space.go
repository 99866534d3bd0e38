package replica

import (
	"errors"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
)

// maxAdmissions is how often records are tried, if the room that they were given
// has gone by the time they are written.
const maxAdmissions = 3

// withSpace runs write, which appends about so many bytes, if the disk has room
// for it. What coordinators write is not held to the producers' share. isCopy is
// for a follower.
func (p *Partition) withSpace(bytes int, origin log.Origin, isCopy bool, write func() error) error {
	set, size := p.topic.set, int64(bytes)
	if cache, isCache := set.FS.(*vfs.Cache); isCache {
		cache.LimitDirtyFiles() // Or the write might have to, under the partition's lock.
	}
	if origin == log.FromCoordinator || metadata.IsInternal(p.topic.name) {
		for {
			if err := write(); !errors.Is(err, log.ErrNoSpace) || !set.Space.UseReserve(size) {
				return err
			}
		}
	}
	for range maxAdmissions {
		if !set.Space.Admit(size, isCopy, set.dropper) {
			break
		}
		err := write()
		if set.Space.Release(size); !errors.Is(err, log.ErrNoSpace) {
			return err
		}
	}
	return log.ErrNoSpace
}
