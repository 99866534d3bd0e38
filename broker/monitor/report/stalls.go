package report

// StallsName is a list of Stall. The broker that is asked answers for the whole cluster.
const StallsName = "stalls"

// StalledDisk is the kind of Finding for a Stall.
const StalledDisk = "stalled_disk"

// Stall is a broker whose disk does not answer.
type Stall struct {
	Broker int32 `json:"broker"`
	// Seconds is how long the broker has waited, at least.
	Seconds int64 `json:"seconds"`
	// IsPastTimeout says that it has waited for minnow.disk.timeout.ms. Until then the disk may only be slow.
	IsPastTimeout bool `json:"pastTimeout"`
	// IsFenced says that the cluster no longer counts on the broker.
	IsFenced bool `json:"fenced"`
}
