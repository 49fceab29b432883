package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
)

// call posts the subject to a webhook. Any answer is its verdict, but for those that a proxy
// gives for a server that is away or busy.
func (g *Gate) call(ctx context.Context, s Subject) reading {
	e := &exchange{server: g.server}
	body, err := json.Marshal(s)
	if err != nil {
		return e.unreached(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address, bytes.NewReader(body))
	if err != nil {
		return e.unreached(err)
	}
	request.Header.Set("Content-Type", "application/json")
	answer, err := e.client().Do(request)
	if err != nil {
		return e.unreached(err)
	}
	defer answer.Body.Close()
	switch status := answer.StatusCode; {
	case status/100 == 2:
		return reading{text: e.name + " answered " + e.statusLine()}
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return e.unreached(nil)
	}
	return e.denied()
}
