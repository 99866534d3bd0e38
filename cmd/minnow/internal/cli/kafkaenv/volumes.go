package kafkaenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log/datadir"
)

// Where the images keep their data.
const (
	apacheDataDir  = "/var/lib/kafka/data"
	bitnamiDataDir = "/bitnami/kafka/data"
)

// image is the file system of a container.
type image struct {
	root   string
	mounts []string
}

// ImageDataDir returns the data directory of a broker in the container image at root. If
// data already exists, its location wins, and settings that name another directory are an
// error. So changing a variable or a flag cannot start an empty broker next to the old
// data.
func ImageDataDir(root string, settings *config.Settings, environment []string) (string, error) {
	i := image{root: root, mounts: mountPoints(root)}
	static := settings.Static()
	isNamed := static[string(config.LogDirs)] != "" || static[string(config.LogDir)] != ""
	if config.Ephemeral.Get(settings) || isNamed && hasMinnowData(settings.DataDir()) {
		return settings.DataDir(), nil
	}
	usual, elsewhere := i.existingData(settings.NodeID())
	switch found := slices.Concat(usual, elsewhere); {
	case isNamed && len(found) > 0:
		source := settings.SourceOf(string(config.LogDirs))
		if static[string(config.LogDirs)] == "" {
			source = settings.SourceOf(string(config.LogDir))
		}
		return "", fmt.Errorf("%s puts the data in %s, which has none, but this broker's data is in %s: name that directory, or move, delete or unmount it first",
			source, settings.DataDir(), found[0])
	case isNamed:
		return settings.DataDir(), nil
	case len(usual) == 1:
		return usual[0], nil
	case len(found) > 0:
		return "", fmt.Errorf("there is a broker's data in %s: set KAFKA_LOG_DIRS to the directory to use", strings.Join(found, " and in "))
	}
	isBitnami := slices.ContainsFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, bitnamiPrefix) })
	return i.path(i.dirForNewData(isBitnami)), nil
}

func (i image) path(inside string) string { return filepath.Join(i.root, inside) }

func (i image) has(inside string) bool {
	_, err := os.Stat(i.path(inside))
	return err == nil
}

// existingData returns the images' usual directories that have data, and the top-level
// directories of other volumes that have this node's data. Several nodes may share such a
// volume.
func (i image) existingData(nodeID int32) (usual, elsewhere []string) {
	for _, inside := range []string{apacheDataDir, bitnamiDataDir} {
		if hasMinnowData(i.path(inside)) {
			usual = append(usual, i.path(inside))
		}
	}
	for _, mount := range i.mounts {
		candidates := []string{i.path(mount)}
		entries, _ := os.ReadDir(i.path(mount)) // An unreadable volume does not hold this broker's data.
		for _, entry := range entries {
			if entry.IsDir() {
				candidates = append(candidates, filepath.Join(i.path(mount), entry.Name()))
			}
		}
		for _, path := range candidates {
			if owner, ok := datadir.NodeIDOf(path); ok && owner == nodeID && !slices.Contains(usual, path) && !slices.Contains(elsewhere, path) {
				elsewhere = append(elsewhere, path)
			}
		}
	}
	return usual, elsewhere
}

// hasMinnowData also recognizes a damaged data directory, and one made with --brokers.
func hasMinnowData(path string) bool {
	entries, _ := os.ReadDir(path) // The broker reports an unreadable directory when it starts.
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		isOneOfSeveral, _ := filepath.Match("broker-*-of-*", entry.Name())
		return isOneOfSeveral || slices.Contains([]string{"minnow.identity", "metadata.db", "partitions"}, entry.Name())
	})
}

// dirForNewData picks the directory for a new broker. The first choice is one with Kafka's
// data, so that the broker refuses it instead of starting empty. The second is one on a
// volume. Otherwise it goes by which image's variables are set.
func (i image) dirForNewData(hasBitnamiVariable bool) string {
	isOnVolume := func(inside string) bool {
		return slices.ContainsFunc(i.mounts, func(mount string) bool { return strings.HasPrefix(inside+"/", mount+"/") })
	}
	switch {
	case i.has(bitnamiDataDir + "/meta.properties"):
		return bitnamiDataDir
	case i.has(apacheDataDir + "/meta.properties"):
		return apacheDataDir
	case isOnVolume(bitnamiDataDir): // Check Bitnami's directory first. Apache's is always a volume, even if the user mounted nothing.
		return bitnamiDataDir
	case !isOnVolume(apacheDataDir) && (hasBitnamiVariable || i.has(bitnamiDataDir)):
		return bitnamiDataDir
	}
	return apacheDataDir
}

// mountPoints returns where something is mounted in the container, apart from the system's own mounts.
func mountPoints(root string) (mounts []string) {
	const mountPointField = 4
	table, _ := os.ReadFile(filepath.Join(root, "/proc/self/mountinfo")) // If the file cannot be read, no volumes are found.
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= mountPointField {
			continue
		}
		mount := strings.ReplaceAll(fields[mountPointField], `\040`, " ")
		if top, _, _ := strings.Cut(mount[1:], "/"); !slices.Contains([]string{"", "proc", "sys", "dev"}, top) {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
