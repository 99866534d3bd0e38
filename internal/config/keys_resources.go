package config

// clientMetricsKeys are the configs of a subscription to clients' metrics.
// Minnow collects none, so they are described but cannot be set.
func clientMetricsKeys() []key {
	return []key{
		intKey("interval.ms", "300000"),
		listKey("match", ""),
		listKey("metrics", ""),
	}
}
