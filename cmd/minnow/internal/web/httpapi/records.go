package httpapi

import "github.com/minnow/minnow/internal/admin"

const (
	// maxProduceBytes has room for a record of Kafka's default largest size, even if
	// JSON escapes its every byte.
	maxProduceBytes   = 8 << 20
	maxProduceRecords = 10_000
)

// newRecords is records to write, in order.
type newRecords struct {
	Records []admin.NewRecord `json:"records"`
	admin.ProduceOptions
}

// receiptList says where each record was written, in the order of the request.
type receiptList struct {
	Receipts []admin.Receipt `json:"receipts"`
}

func selectionParameters(more ...string) []string {
	return append([]string{"partitions", "from", "search", "uncommitted", "raw"}, more...)
}

func selectionOf(c *apiCall) admin.Selection {
	selection := admin.Selection{
		Topic: c.name("topic"), Partitions: c.numbers("partitions"), From: admin.Position(c.query.Get("from")),
		Search: c.query.Get("search"), Uncommitted: c.flag("uncommitted"),
	}
	if !c.flag("raw") {
		c.useRegistryForRecords()
		selection.Decoder = c.admin.NewDecoder(c.ctx, selection.Topic)
	}
	return selection
}

func readRecords(c *apiCall) (any, error) {
	query := admin.PageQuery{Selection: selectionOf(c), Backward: c.flag("backward"), Limit: c.count("limit")}
	if c.parameterErr != nil {
		return nil, c.parameterErr
	}
	page, err := c.admin.Records(c.ctx, query)
	if err != nil {
		return nil, err
	}
	c.hasReplied = true
	c.writer.Header().Set("Content-Type", "application/json")
	w := newRecordWriter(c.writer)
	w.page(page)
	return nil, w.Flush()
}

func produceRecords(c *apiCall, request newRecords) (any, error) {
	if count := len(request.Records); count == 0 || count > maxProduceRecords {
		return nil, invalidf("records has %d entries, but must have from 1 to %d", count, maxProduceRecords)
	}
	c.useRegistryForRecords()
	receipts, err := c.admin.Produce(c.ctx, c.name("topic"), request.Records, request.ProduceOptions)
	return receiptList{receipts}, err
}
