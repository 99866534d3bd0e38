package datadir

import "path/filepath"

// PartitionsPath returns the directory of partitions in the data directory at path.
func PartitionsPath(path string) string { return filepath.Join(path, partitionsName) }
