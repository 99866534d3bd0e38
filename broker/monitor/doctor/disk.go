package doctor

import (
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
)

// WithStalls adds the disks that do not answer. They are not in the Evidence, whose
// collection waits for the partitions and so for the disk.
func WithStalls(findings report.Findings, stalls []report.Stall, now time.Time) report.Findings {
	for _, stall := range stalls {
		finding := report.Finding{
			Kind: report.StalledDisk, Severity: report.SeverityWarning, Time: now.Round(0),
			Title:    fmt.Sprintf("The disk of broker %d is slow or has stopped answering.", stall.Broker),
			Evidence: fmt.Sprintf("A file operation has not returned for %s.", span(time.Duration(stall.Seconds)*time.Second)),
			Remedy: "Look for a frozen volume, a lost network disk or a failing device in the machine's kernel log. " +
				"The broker serves again by itself when the disk answers.",
		}
		if stall.IsPastTimeout {
			finding.Severity, finding.Title = report.SeverityError, fmt.Sprintf("The disk of broker %d has stopped answering.", stall.Broker)
		}
		findings.Findings = append(findings.Findings, finding)
	}
	findings.Findings, _ = arrange(findings.Findings)
	return findings
}
