package harness

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var (
	//go:embed pins/pom.xml
	mavenPins []byte
	//go:embed pins/requirements.txt
	pythonPins []byte
	//go:embed pins/package.json
	nodePins []byte

	// The schema registry's clients are large, so only the tests that use them download them.

	//go:embed pins/registry/pom.xml
	registryMavenPins []byte
	//go:embed pins/registry/requirements.txt
	registryPythonPins []byte
	//go:embed pins/registry/package.json
	registryNodePins []byte
)

// Program returns a command that runs name, or fails the test with what to install.
func Program(t T, name, install string, arguments ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("this test needs %s, which is not on PATH: install %s", name, install)
	}
	return exec.Command(path, arguments...)
}

// Kcat returns a command that runs the system's kcat.
func Kcat(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	return Program(t, "kcat", "kcat 1.7 or later (apt-get install kcat, or brew install kcat)", arguments...)
}

// Python returns a command that runs Python with the pinned clients on its path.
func Python(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	return pythonWith(t, pythonPins, arguments)
}

// RegistryPython is Python with the schema registry's client.
func RegistryPython(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	return pythonWith(t, registryPythonPins, arguments)
}

func pythonWith(t T, pins []byte, arguments []string) *exec.Cmd {
	t.Helper()
	python := func(arguments ...string) *exec.Cmd {
		return Program(t, "python3", "Python 3.10 or later, with pip (apt-get install python3-pip)", arguments...)
	}
	// Wheels are built for one version of Python.
	inputs := slices.Concat(pins, []byte(Output(t, python("--version"))))
	packages := cached(t, "python", inputs, func(directory string) {
		requirements := filepath.Join(directory, "requirements.txt")
		Must(t, os.WriteFile(requirements, pins, 0o600))
		fetch(t, python("-m", "pip", "install", "--quiet", "--target", directory, "--requirement", requirements))
	})
	command := python(arguments...)
	command.Env = append(os.Environ(), "PYTHONPATH="+packages, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	return command
}

// Node returns a command that runs Node.js with the pinned clients on its path.
func Node(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	return nodeWith(t, nodePins, arguments)
}

// RegistryNode is Node with the schema registry's clients.
func RegistryNode(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	return nodeWith(t, registryNodePins, arguments)
}

func nodeWith(t T, pins []byte, arguments []string) *exec.Cmd {
	t.Helper()
	const install = "Node.js 20 or later, with npm (apt-get install nodejs npm)"
	packages := cached(t, "node", pins, func(directory string) {
		Must(t, os.WriteFile(filepath.Join(directory, "package.json"), pins, 0o600))
		npm := Program(t, "npm", install, "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund")
		npm.Dir = directory
		fetch(t, npm)
	})
	command := Program(t, "node", install, arguments...)
	command.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(packages, "node_modules"))
	return command
}

const installJava = "a JDK, version 17 or later (apt-get install default-jdk-headless)"

// kafkaClassPath returns the class path of Kafka's broker, tools, clients, Streams and Connect.
func kafkaClassPath(t T) string {
	t.Helper()
	return jars(t, "kafka", mavenPins)
}

// RegistryClassPath returns the class path of Confluent's Java client for the schema registry.
func RegistryClassPath(t T) string {
	t.Helper()
	return jars(t, "registry", registryMavenPins)
}

func jars(t T, name string, pom []byte) string {
	t.Helper()
	directory := cached(t, name, pom, func(directory string) {
		Must(t, os.WriteFile(filepath.Join(directory, "pom.xml"), pom, 0o600))
		maven := Program(t, "mvn", "Maven (apt-get install maven)",
			"--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=jars")
		maven.Dir = directory
		fetch(t, maven)
	})
	return filepath.Join(directory, "jars", "*")
}

// afterKafka returns a class path of Kafka's jars and then classPath.
func afterKafka(t T, classPath []string) string {
	t.Helper()
	return strings.Join(append([]string{kafkaClassPath(t)}, classPath...), string(os.PathListSeparator))
}

// Java returns a command that runs a main class. Its class path is Kafka's jars and then classPath.
func Java(t T, classPath []string, class string, arguments ...string) *exec.Cmd {
	t.Helper()
	// These processes are short-lived and share few cores, so a quick start matters more than peak speed.
	quick := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-XX:-UsePerfData", "-Xms128m", "-Xmx1g"}
	return JavaWith(t, quick, classPath, class, arguments...)
}

// JavaWith is Java with the given options for the JVM.
func JavaWith(t T, options, classPath []string, class string, arguments ...string) *exec.Cmd {
	t.Helper()
	return Program(t, "java", installJava, slices.Concat(options, []string{
		// Codecs and RocksDB unpack native libraries, which a killed process would leave behind.
		"-Djava.io.tmpdir=" + t.TempDir(),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", afterKafka(t, classPath),
		class,
	}, arguments)...)
}

// CompileJava compiles source files against Kafka's jars, and returns the directory of their classes.
func CompileJava(t T, sources ...string) string {
	t.Helper()
	return CompileJavaWith(t, nil, sources...)
}

// CompileJavaWith is CompileJava with more on the class path.
func CompileJavaWith(t T, classPath []string, sources ...string) string {
	t.Helper()
	inputs := slices.Concat(mavenPins, []byte(strings.Join(classPath, "\n")))
	for _, source := range sources {
		text, err := os.ReadFile(source)
		Must(t, err)
		inputs = append(inputs, text...)
	}
	return cached(t, "classes", inputs, func(directory string) {
		options := []string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", afterKafka(t, classPath), "-d", directory}
		fetch(t, Program(t, "javac", installJava, append(options, sources...)...))
	})
}
