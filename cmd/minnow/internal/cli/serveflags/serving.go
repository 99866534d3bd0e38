package serveflags

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/minnow/minnow/cmd/minnow/internal/cli/kafkaenv"
	"github.com/minnow/minnow/internal/config"
)

// imageRootVariable is set by the container image's start script to the image's root directory.
const imageRootVariable = "MINNOW_IMAGE_ROOT"

// SettingsToServe is Settings for a broker that is about to start. It also refuses settings under
// which clients would miss records: those of a ZooKeeper cluster, or a data directory other than the
// one with the existing data. Commands for a stopped node do not need those checks.
func SettingsToServe(flags *pflag.FlagSet, environment []string, logger *slog.Logger) (*config.Settings, error) {
	settings, err := Settings(flags, environment, logger)
	if err != nil {
		return nil, err
	}
	var kafkaVariables []string
	if isImage, _ := flags.GetBool("kafka-env"); isImage {
		kafkaVariables = environment
	}
	if count, _ := flags.GetInt("brokers"); count == 1 {
		if err := kafkaenv.CheckZooKeeper(settings, kafkaVariables); err != nil {
			return nil, err
		}
	}

	const assignment = imageRootVariable + "="
	index := slices.IndexFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, assignment) })
	if index < 0 {
		return settings, nil
	}
	path, err := kafkaenv.ImageDataDir(strings.TrimPrefix(environment[index], assignment), settings, environment)
	if err != nil || path == settings.DataDir() {
		return settings, err
	}
	return Settings(flags, environment, slog.New(slog.DiscardHandler), config.Layer{Source: "the image", Values: map[string]string{string(config.LogDir): path}})
}
