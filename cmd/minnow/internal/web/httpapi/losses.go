package httpapi

// acknowledgement names losses that an operator has seen.
type acknowledgement struct {
	IDs []string `json:"ids"`
}

func listLosses(c *call) (any, error) { return c.admin.Losses(c.ctx) }

func acknowledgeLosses(c *call) (any, error) {
	var seen acknowledgement
	if err := ReadJSON(c.request, &seen); err != nil {
		return nil, err
	}
	if len(seen.IDs) == 0 {
		return nil, invalidf("ids is empty")
	}
	return nil, c.admin.AcknowledgeLosses(c.ctx, seen.IDs)
}
