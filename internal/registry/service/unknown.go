package service

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/monitor/doctor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
)

// The doctor looks for unknown schema ids in the newest records of each partition. The search runs
// only when the doctor does, so it adds no cost to producing. A partition is read again only if it has
// grown.
const (
	// sampledRecords is how many offsets at the end of a partition are looked at.
	sampledRecords = 16
	// maxSampleBytes bounds what is read from one partition, and the size of a record that is looked at.
	maxSampleBytes = 1<<20 + 12
	// maxSampledPartitions and maxSampledBytes bound the reading for one run. Later runs do the rest.
	maxSampledPartitions, maxSampledBytes = 256, 8 << 20
	// searchTimeout is well within the time that a broker has to answer the doctor.
	searchTimeout = time.Second
	// Other binary data can begin with a zero byte too. An id of maxPlausibleID or more is ignored, and
	// more than maxPlausibleIDs different ids in one sample make them all uncertain.
	maxPlausibleID, maxPlausibleIDs = 1 << 24, 4
)

// sampler caches the schema ids in the newest records of the partitions that this broker leads.
type sampler struct {
	// running is a lock that a run holds from start to end, so that only one sample is in memory at a time.
	running chan struct{}
	samples map[protocol.TopicIDPartition]sample
}

type sample struct {
	end  int64
	uses []schemaUse
}

// schemaUse is a schema id in the keys or the values of a partition.
type schemaUse struct {
	// part is "key" or "value".
	part   string
	id     schema.ID
	offset int64
	// isUncertain says that the bytes may only look like an id.
	isUncertain bool
}

// UnknownSchemas implements node.SchemaRegistry. It returns nothing if this registry has never been
// used or an external one is configured, since the ids then belong to another registry.
func (s *Service) UnknownSchemas(ctx context.Context) []doctor.UnknownSchema {
	if s.node.Image().Topic(metadata.SchemasTopic) == nil || s.node.Settings().UsesExternalRegistry() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	select {
	case s.sampler.running <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	// Read in another goroutine, because the doctor must answer even if the disk hangs.
	result := make(chan []doctor.UnknownSchema, 1)
	s.node.Replicas().Go(func(context.Context) {
		defer func() { <-s.sampler.running }()
		result <- s.findUnknownSchemas(ctx)
	})
	select {
	case unknown := <-result:
		return unknown
	case <-ctx.Done():
		return nil
	}
}

func (s *Service) findUnknownSchemas(ctx context.Context) (unknown []doctor.UnknownSchema) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout/2) // Stop early enough to report the partial result.
	defer cancel()
	type lookUpKey struct {
		subject string
		id      schema.ID
	}
	isLookedUp, isReported := make(map[lookUpKey]bool), make(map[string]bool)
	for _, p := range s.refreshSamples(ctx) {
		topic := p.TopicName()
		for _, use := range s.sampler.samples[p.Key()].uses {
			lookUp := lookUpKey{topic + "-" + use.part, use.id}
			if isLookedUp[lookUp] || isReported[topic] || ctx.Err() != nil {
				continue
			}
			isLookedUp[lookUp] = true
			if s.isUnknown(ctx, use, registry.Qualify(p.Config().Schemas.Context, lookUp.subject)) {
				isReported[topic] = true
				unknown = append(unknown, doctor.UnknownSchema{Topic: topic, Partition: p.Key().Partition, Offset: use.offset, Part: use.part, ID: use.id.String()})
			}
		}
	}
	return unknown
}

// isUnknown reports whether the registry lacks a schema id. An uncertain id counts only if the topic
// has a subject, which shows that the topic uses schemas.
func (s *Service) isUnknown(ctx context.Context, use schemaUse, subject string) bool {
	if use.isUncertain {
		if _, err := s.client.Version(ctx, subject, registry.Latest); err != nil {
			return false
		}
	}
	_, err := s.client.Schema(ctx, use.id, subject)
	return registry.CodeOf(err) == registry.SchemaNotFound
}

// refreshSamples samples the partitions that have grown. It returns the partitions that this broker
// leads, without those of internal topics.
func (s *Service) refreshSamples(ctx context.Context) []*replica.Partition {
	led := slices.DeleteFunc(s.node.Replicas().Online(), func(p *replica.Partition) bool {
		_, err := p.LeaderEpoch(replica.AnyEpoch)
		return err != nil || p.Log() == nil || metadata.IsInternal(p.TopicName())
	})
	samples, partitions, bytes := make(map[protocol.TopicIDPartition]sample), 0, 0
	for _, i := range rand.Perm(len(led)) { // A random order keeps busy partitions from using up the limits of every run.
		p, offsets := led[i], led[i].Log().Offsets()
		if offsets.Start >= offsets.HighWatermark {
			continue
		}
		latest := s.sampler.samples[p.Key()]
		if latest.end != offsets.HighWatermark && partitions < maxSampledPartitions && bytes < maxSampledBytes && ctx.Err() == nil {
			from := max(offsets.Start, offsets.HighWatermark-sampledRecords)
			data := readSample(p.Log(), from)
			latest = sample{end: offsets.HighWatermark, uses: s.schemasIn(ctx, data, from)}
			partitions, bytes = partitions+1, bytes+len(data)
		}
		samples[p.Key()] = latest
	}
	s.sampler.samples = samples
	return led
}

// readSample returns the batches from an offset on, or nil if they cannot be read.
func readSample(stored *log.Log, from int64) []byte {
	fetched, err := stored.Read(from, log.ToLogEnd, maxSampleBytes, false)
	if err != nil {
		return nil
	}
	defer fetched.Records.Release()
	data, err := fetched.Records.AppendTo(nil)
	if err != nil {
		return nil
	}
	return data
}

// schemasIn returns the distinct schema ids in some batches, each with its latest offset.
func (s *Service) schemasIn(ctx context.Context, batches []byte, from int64) []schemaUse {
	keys, values := partSample{part: "key", header: schema.KeyHeader}, partSample{part: "value", header: schema.ValueHeader}
	workspace := batch.Workspace{Context: ctx, Account: s.node.Memory().Open(func() {}), Lease: new(budget.Lease)}
	defer workspace.Release()
	seen, sampledBytes := 0, 0
	for b := range batch.All(batches) {
		if b.IsControl() || b.Verify() != nil || b.Codec() != batch.Uncompressed && workspace.Acquire(b, 2*maxSampleBytes) != nil {
			continue
		}
		// Unlike Scan, Excerpt does not decompress a large record into memory.
		_, _, _ = new(batch.Builder).Excerpt(b, from, maxSampleBytes, func(record *batch.Record, size int) bool {
			seen, sampledBytes = seen+1, sampledBytes+size
			if seen > sampledRecords || sampledBytes > maxSampleBytes {
				return false
			}
			keys.add(record, record.Key)
			values.add(record, record.Value)
			return true
		})
	}
	return append(values.result(), keys.result()...)
}

// partSample collects the schema ids in keys or in values.
type partSample struct {
	part, header string
	uses         []schemaUse
	// hasOthers says that some record names no schema.
	hasOthers bool
}

func (p *partSample) add(record *batch.Record, data []byte) {
	header := record.LastHeader(p.header)
	id, _, hasID := schema.Split(data, header)
	if isInHeader := header != nil && id.HasGUID(); !hasID || !isInHeader && (id.Number <= 0 || id.Number >= maxPlausibleID) {
		p.hasOthers = p.hasOthers || data != nil
		return
	}
	const int64Bytes = 8 // A number from Kafka's LongSerializer usually begins with a zero byte.
	p.uses = slices.DeleteFunc(p.uses, func(use schemaUse) bool { return use.id == id })
	p.uses = append(p.uses, schemaUse{part: p.part, id: id, offset: record.Offset, isUncertain: len(data) == int64Bytes})
}

func (p *partSample) result() []schemaUse {
	for i, use := range p.uses {
		p.uses[i].isUncertain = !use.id.HasGUID() && (use.isUncertain || p.hasOthers || len(p.uses) > maxPlausibleIDs)
	}
	return p.uses
}
