package differential

// Deliberate returns every way in which Minnow answers unlike Kafka on purpose.
func Deliberate() []Departure {
	return []Departure{}
}
