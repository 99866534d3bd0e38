package datadir

// MissingAdvice ends a message about records whose directory is missing.
func MissingAdvice(path string) string {
	return "mount the volume or put the directory back, and nothing is lost; if it is gone for good, " +
		"run minnow check --repair --data-dir " + Quote(path) + " while the broker is stopped"
}
