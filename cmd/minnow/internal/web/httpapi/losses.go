package httpapi

// acknowledgement names losses that an operator has seen.
type acknowledgement struct {
	IDs []string `json:"ids"`
}

func listLosses(c *apiCall) (any, error) { return c.admin.Losses(c.ctx) }

func acknowledgeLosses(c *apiCall, request acknowledgement) (any, error) {
	if len(request.IDs) == 0 {
		return nil, invalidf("ids is empty")
	}
	return nil, c.admin.AcknowledgeLosses(c.ctx, request.IDs)
}
