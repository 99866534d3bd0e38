package history

// checkFetches demands that each fetched offset was committed, and is no older than one acknowledged or fetched before.
func (c *checker) checkFetches() {
	commits := map[position][]*Commit{}
	for _, commit := range c.commits {
		commits[commit.position] = append(commits[commit.position], commit)
	}
	fetched := map[position]int64{}
	for _, f := range c.fetches {
		floor, exists := fetched[f.position]
		if !exists {
			floor = NoOffset
		}
		var source *Commit
		for _, commit := range commits[f.position] {
			if commit.offset == f.offset {
				source = commit
			}
			if commit.verdict.outcome == succeeded && commit.verdict.at < f.at {
				floor = max(floor, commit.offset)
			}
		}

		group, partition := f.position.group, f.position.partition
		switch {
		case f.offset < floor:
			c.report(WentBackwards, "group %s was given %v@%d after %d", group, partition, f.offset, floor)
		case f.offset == NoOffset:
			// Nothing is committed yet.
		case source == nil:
			c.report(Invented, "group %s was given %v@%d", group, partition, f.offset)
		case source.verdict.outcome == failed:
			c.report(AbortedRead, "group %s was given %v@%d", group, partition, f.offset)
		case source.transaction != nil:
			c.visible[source.transaction] = true
		}
		fetched[f.position] = f.offset
	}
}

// checkTransactionalOffsetsWereKept finds transactions whose records are visible without their offsets.
// It judges by a group's last fetch alone, since a transaction of unknown outcome may take effect at any time.
func (c *checker) checkTransactionalOffsetsWereKept() {
	last := map[position]int64{}
	for _, f := range c.fetches {
		last[f.position] = f.offset
	}
	for _, commit := range c.commits {
		offset, fetched := last[commit.position]
		if fetched && offset < commit.offset && c.visible[commit.transaction] && commit.verdict.outcome != failed {
			c.report(HalfCommitted, "a transaction of %s is visible, and group %s is at %v@%d, not %d",
				commit.transaction.producer, commit.position.group, commit.position.partition, offset, commit.offset)
		}
	}
}
