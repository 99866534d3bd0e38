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
	python := func(arguments ...string) *exec.Cmd {
		return Program(t, "python3", "Python 3.10 or later, with pip (apt-get install python3-pip)", arguments...)
	}
	// Wheels are built for one version of Python.
	inputs := slices.Concat(pythonPins, []byte(Output(t, python("--version"))))
	packages := cached(t, "python", inputs, func(directory string) {
		requirements := filepath.Join(directory, "requirements.txt")
		Must(t, os.WriteFile(requirements, pythonPins, 0o600))
		fetch(t, python("-m", "pip", "install", "--quiet", "--target", directory, "--requirement", requirements))
	})
	command := python(arguments...)
	command.Env = append(os.Environ(), "PYTHONPATH="+packages, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	return command
}

// Node returns a command that runs Node.js with the pinned clients on its path.
func Node(t T, arguments ...string) *exec.Cmd {
	t.Helper()
	const install = "Node.js 20 or later, with npm (apt-get install nodejs npm)"
	packages := cached(t, "node", nodePins, func(directory string) {
		Must(t, os.WriteFile(filepath.Join(directory, "package.json"), nodePins, 0o600))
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
	directory := cached(t, "kafka", mavenPins, func(directory string) {
		Must(t, os.WriteFile(filepath.Join(directory, "pom.xml"), mavenPins, 0o600))
		maven := Program(t, "mvn", "Maven (apt-get install maven)",
			"--quiet", "--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=jars")
		maven.Dir = directory
		fetch(t, maven)
	})
	return filepath.Join(directory, "jars", "*")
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
		"-cp", strings.Join(append([]string{kafkaClassPath(t)}, classPath...), string(os.PathListSeparator)),
		class,
	}, arguments)...)
}

// CompileJava compiles source files against Kafka's jars, and returns the directory of their classes.
func CompileJava(t T, sources ...string) string {
	t.Helper()
	inputs := slices.Clone(mavenPins)
	for _, source := range sources {
		text, err := os.ReadFile(source)
		Must(t, err)
		inputs = append(inputs, text...)
	}
	return cached(t, "classes", inputs, func(directory string) {
		options := []string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", kafkaClassPath(t), "-d", directory}
		fetch(t, Program(t, "javac", installJava, append(options, sources...)...))
	})
}
