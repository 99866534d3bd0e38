package uplink

import (
	"time"

	"github.com/minnow/minnow/broker/monitor/doctor"
)

// evidence returns the state of the uplink for the doctor.
func (u *uplink) evidence() doctor.Uplink {
	r := u.report()
	evidence := doctor.Uplink{Upstream: r.Upstream, BacklogRecords: r.BacklogRecords, Loop: r.Loop}
	if r.State == StateRetrying {
		evidence.FailingFor, evidence.Failure = time.Since(r.FailingSince), r.LastError.Message
	}
	for _, p := range r.Partitions {
		if p.State == StateStopped {
			evidence.Stops = append(evidence.Stops, doctor.UplinkStop{Topic: p.Topic, Partition: p.Partition, BacklogRecords: p.BacklogRecords, Reason: p.Error})
		}
	}
	return evidence
}
