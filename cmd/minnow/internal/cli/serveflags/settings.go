package serveflags

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/cgroup"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/kafkaenv"
	"github.com/minnow/minnow/internal/config"
	registryservice "github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/security/clientconf"
	"github.com/minnow/minnow/internal/testcluster/seed"
)

// setFlagsFromVariables sets the flags that are not broker settings, such as --config, from their
// environment variables. It returns the rest of the environment.
func setFlagsFromVariables(flags *pflag.FlagSet, environment []string) ([]string, error) {
	keyless := map[string]string{"MINNOW_CONFIG": "config", "MINNOW_BROKERS": "brokers", "MINNOW_KAFKA_ENV": "kafka-env"}
	var rest []string
	for _, entry := range environment {
		variable, text, _ := strings.Cut(entry, "=")
		if variable == cli.URLVariable {
			continue // "minnow run" sets this for its child command, which may itself start a broker.
		}
		if cli.IsClientVariable(variable) || variable == imageRootVariable {
			continue
		}
		if name, ok := keyless[variable]; !ok {
			rest = append(rest, entry)
		} else if text != "" && !flags.Changed(name) {
			if err := flags.Set(name, text); err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return rest, nil
}

// Settings resolves the file, the environment and the flags. The broker
// checks its settings too, but only here can an error say where a value came from.
func Settings(flags *pflag.FlagSet, environment []string, logger *slog.Logger, defaults ...config.Layer) (*config.Settings, error) {
	environment, err := setFlagsFromVariables(flags, environment)
	if err != nil {
		return nil, err
	}
	var file []config.Layer
	if flag := flags.Lookup("config"); flag.Changed {
		path := flag.Value.String()
		values, err := clientconf.ReadProperties(path)
		if err != nil {
			return nil, err
		}
		file = []config.Layer{{Source: path, Values: values}}
	}
	variables, ignored, err := config.FromEnvironment(environment)
	if err != nil {
		return nil, err
	}
	flagged, err := flagLayers(flags)
	if err != nil {
		return nil, err
	}
	var image kafkaenv.Translation
	if isImage, _ := flags.GetBool("kafka-env"); isImage {
		others := slices.Concat(file, variables, flagged)
		if image, err = kafkaenv.Translate(kafkaenv.Options{Environment: environment, Others: others, SecretsDir: kafkaenv.SecretsDir}); err != nil {
			return nil, err
		}
	}
	settings, err := config.Resolve(slices.Concat([]config.Layer{cgroupLayer()}, defaults, file, image.Layers, variables, flagged)...)
	if err != nil {
		return nil, err
	}
	initial, err := seed.Load(settings)
	if err == nil {
		_, err = registryservice.CheckSeed(context.Background(), initial, settings)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range image.Notes {
		logger.Warn(note)
	}
	if len(ignored) > 0 {
		logger.Warn("ignoring environment variables that are not settings", "variables", strings.Join(ignored, ","))
	}
	return settings, nil
}

// flagLayers returns a layer for --set, then one for each other flag that was given.
func flagLayers(flags *pflag.FlagSet) ([]config.Layer, error) {
	set := config.Layer{Source: "--set", Values: make(map[string]string)}
	for _, assignment := range ValuesOf(flags.Lookup("set")) {
		name, text, ok := strings.Cut(assignment, "=")
		if !ok {
			// Quote only the text before a colon or space, because the rest may be a password.
			return nil, fmt.Errorf("--set takes KEY=VALUE, but no = follows %q", assignment[:strings.IndexAny(assignment+" ", ": ")])
		}
		set.Values[strings.TrimSpace(name)] = text
	}
	layers := []config.Layer{set}

	keys := map[string]string{
		"listen":          string(config.Listen),
		"advertise":       string(config.Advertise),
		"http":            string(config.HTTP),
		"schema-registry": string(config.SchemaRegistry),
		"data-dir":        string(config.LogDirs),
		"ephemeral":       string(config.Ephemeral),
		"test-controls":   string(config.TestControls),
		"durability":      string(config.Durability),
		"profile":         string(config.Profile),
		"disk-budget":     string(config.DiskBudget),
		"memory-limit":    string(config.MemoryLimit),
		"seed":            string(config.Seed),
		"topic":           string(config.Topics),
	}
	flags.Visit(func(flag *pflag.Flag) {
		if name, ok := keys[flag.Name]; ok {
			values := map[string]string{name: strings.Join(ValuesOf(flag), ",")}
			layers = append(layers, config.Layer{Source: "--" + flag.Name, Values: values})
		}
	})
	users, err := userLayer(ValuesOf(flags.Lookup("user")))
	return append(layers, users), err
}

// userLayer converts the values of --user. Its errors do not quote them, since they hold passwords.
func userLayer(values []string) (config.Layer, error) {
	layer := config.Layer{Source: "--user", Values: make(map[string]string)}
	for _, value := range values {
		path, isFile := strings.CutPrefix(value, "@")
		name, password, _ := strings.Cut(value, ":")
		switch {
		case isFile && path != "" && layer.Values[string(config.UsersFile)] == "":
			layer.Values[string(config.UsersFile)] = path
		case isFile || name == "" || password == "" || name[0] == '#' || strings.ContainsAny(value, "\r\n"):
			return layer, errors.New("--user takes NAME:PASSWORD, or once @FILE")
		default:
			layer.Values[string(config.Users)] += value + "\n"
		}
	}
	return layer, nil
}

// cgroupLayer gives the memory limit its default.
func cgroupLayer() config.Layer {
	layer := config.Layer{Source: "the cgroup"}
	if limit := cgroup.MemoryLimit(os.DirFS("/")); limit > 0 {
		layer.Values = map[string]string{string(config.MemoryLimit): strconv.FormatInt(max(limit, config.MinMemoryLimit), 10)}
	}
	return layer
}

// ValuesOf returns what a flag was given: each value, if it is repeatable.
func ValuesOf(flag *pflag.Flag) []string {
	if repeated, ok := flag.Value.(pflag.SliceValue); ok {
		return repeated.GetSlice()
	}
	return []string{flag.Value.String()}
}
