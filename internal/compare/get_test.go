package compare

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

func TestWhatAGETBringsThroughTheProxy(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, path, _ := strings.Cut(r.URL.Path, "/proxy")
		switch path {
		case "/moved":
			http.Redirect(w, r, "/proxy/cart", http.StatusFound)
		case "/endless":
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, strings.Repeat("more ", 1000))
			}
		case "/cart":
			_, _ = io.WriteString(w, "3 items")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	client := Client{
		API:     tunnel.API{Server: server.URL, Config: &rest.Config{}, Transport: http.DefaultTransport},
		Headers: func(plan.Request) (http.Header, error) { return http.Header{}, nil },
	}
	defer client.Close()
	for _, tc := range []struct {
		request plan.Request
		want    string
	}{
		{plan.Request{Path: "/moved"}, "302 (1 of 1)"},
		{plan.Request{Path: "/endless"}, "200 (1 of 1)"},
		{plan.Request{Path: "/endless", Check: &plan.Check{Text: "items"}}, "200 without the text (1 of 1)"},
		{plan.Request{Path: "/cart", Check: &plan.Check{Text: "items"}, Routed: true}, "200 (1 of 1)"},
		{plan.Request{Path: "/lost", Check: &plan.Check{}, Routed: true}, "404 (1 of 1)"},
		{plan.Request{Path: "/cart", Check: &plan.Check{Host: "b.example:8080"}, Host: "b.example:8080"}, "cannot pass on the host b.example"},
		{plan.Request{Path: "/lost", Promised: true}, "404 (1 of 1)"},
		{plan.Request{Path: "/lost", Promised: true, Routed: true, Host: "a.example"}, "cannot pass on the host a.example"},
	} {
		answer, err := client.Get(t.Context(), pod("p"), plan.Port{Number: 80}, tc.request)
		if err != nil {
			assert.ErrorContains(t, err, tc.want)
		} else {
			assert.Equal(t, tc.want, report.Answers{answer}.String())
		}
	}
}

func TestATextIsFoundAcrossReads(t *testing.T) {
	assert.True(t, hasText(iotest.OneByteReader(strings.NewReader("the cart has 3 items")), "3 items"))
	assert.False(t, hasText(strings.NewReader(strings.Repeat(" ", 2*maxBody)+"3 items"), "3 items"))
}
