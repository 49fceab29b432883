//go:build e2e

package traffic

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

const routed = "testdata/routed"

// shop is the chart routed, as stock Helm has installed it at v1, and its users.
type shop struct {
	*harness.Env
	gateway gateway
	client  *http.Client
	// byHelm has the route and the Service as Helm has made them, and serviceVersion that Service's resource version.
	byHelm         map[string]string
	serviceVersion string

	mu sync.Mutex
	// seen has all answers to the users so far, in their order.
	seen []string
}

// answers counts those with the status 200 by their version. Anything else is under its status or its error.
type answers map[string]int

func tally(each []string) answers {
	counts := answers{}
	for _, answer := range each {
		counts[answer]++
	}
	return counts
}

func (a answers) total() (n int) {
	for _, count := range a {
		n += count
	}
	return n
}

// failed leaves out the good answers.
func (a answers) failed() answers {
	a = maps.Clone(a)
	maps.DeleteFunc(a, func(answer string, _ int) bool { return answer == "v1" || answer == "v2" || answer == "v3" })
	return a
}

// openShop has users ask for /buy about 50 times a second, until the test ends or for 15 minutes.
func (g gateway) openShop(t *testing.T, helm string, flags ...string) *shop {
	s := &shop{Env: harness.NewEnv(t, append(flags, "--set=gateway.namespace="+g.namespace)...), gateway: g}
	s.client = &http.Client{Transport: &http.Transport{}, Timeout: 30 * time.Second}
	s.HelmUpgrade(helm, routed)
	s.UntilPods(map[string]int{"v1": 3})
	s.Until("the gateway serves the route", func() bool { return s.ask(nil) == "v1" })
	s.byHelm, s.serviceVersion = s.routing(), s.versionOfService()

	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	var users sync.WaitGroup
	users.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			answer := s.ask(nil)
			s.mu.Lock()
			s.seen = append(s.seen, answer)
			s.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		cancel()
		users.Wait()
	})
	return s
}

func (s *shop) ask(header http.Header) string {
	request, err := http.NewRequest(http.MethodGet, "http://"+s.gateway.address+"/buy", nil)
	if err != nil {
		return err.Error()
	}
	request.Host = s.Namespace + ".example.com"
	maps.Copy(request.Header, header)
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err.Error()
	case response.Header.Get("X-Filtered") == "":
		return fmt.Sprintf("%d without the route's filter", response.StatusCode)
	case response.StatusCode != http.StatusOK:
		return fmt.Sprintf("%d from %s", response.StatusCode, bytes.TrimSpace(body))
	}
	return string(body)
}

// sample sends some requests of its own.
func (s *shop) sample(requests int, header http.Header) answers {
	got := answers{}
	for range requests {
		got[s.ask(header)]++
	}
	return got
}

func (s *shop) soFar() answers {
	s.mu.Lock()
	defer s.mu.Unlock()
	return tally(s.seen)
}

// mostAmong returns how often, at the most, some answers in a row have had one answer among them.
func (s *shop) mostAmong(row int, answer string) (most int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.seen {
		most = max(most, tally(s.seen[i:min(i+row, len(s.seen))])[answer])
	}
	return most
}

func (s *shop) routing() map[string]string {
	return s.Objects(gatewayAPI("httproutes"), harness.Resource("v1", "services"))
}

func (s *shop) versionOfService() string {
	service, err := harness.Client.CoreV1().Services(s.Namespace).Get(s.Context(), "web", metav1.GetOptions{})
	s.NoError(err)
	return service.ResourceVersion
}

// requireAtRest checks that a version serves all users, through just the objects that Helm had made.
func (s *shop) requireAtRest(version string) {
	s.Helper()
	s.UntilPods(map[string]int{version: 3})
	s.Equal(s.byHelm, s.routing())
	s.RequireClean()
	s.Equal(answers{version: 100}, s.sample(100, nil))
}

// requireUnharmed is requireAtRest, where no user's request has failed.
func (s *shop) requireUnharmed(version string) {
	s.Helper()
	s.requireAtRest(version)
	seen := s.soFar()
	s.Log("the users' answers:", seen)
	s.Empty(seen.failed())
	s.Greater(seen.total(), 100, "requests")
}
