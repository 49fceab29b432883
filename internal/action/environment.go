package action

import (
	"context"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/container"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// checkEnvironment returns why the step must not use the chart, or cannot use the cluster, or nil.
func (s *step) checkEnvironment(ctx context.Context) *report.Cause {
	// Even an offline plan will not do: a chart can link to any file, and print it.
	if s.run.Fork && s.run.Privileged() && s.usesChart && !s.allowFork {
		return report.Errorf(report.InvalidInput, "this %s run has the repository's secrets, and may be for a fork's pull request", s.run.Event).
			Try("use the pull_request event; or, if the chart and the values cannot come from a fork, set `allow-fork: true`")
	}
	if s.offline {
		return nil
	}
	if err := s.destination.Err; err != nil && s.run.Fork && !s.run.Privileged() {
		return report.CauseOf(err, report.NoAccess).Try("a fork's pull request gets no secrets, so give it `command: plan` with `offline: true`")
	}
	if container.Inside() {
		return checkContainerAccess(ctx, s.destination)
	}
	return nil
}

// checkContainerAccess finds what works on the runner, but not in a container.
func checkContainerAccess(ctx context.Context, to release.Destination) *report.Cause {
	if to.Err != nil {
		cause := report.CauseOf(to.Err, report.NoAccess)
		// The variable may contain a kubeconfig itself, plain or in base64, which is not to be shown.
		const longest = 200
		for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
			if _, err := os.Stat(path); err != nil && len(os.Getenv("KUBECONFIG")) < longest {
				cause.Message += "\nKUBECONFIG names " + path + ", which is not in the container"
			}
		}
		cause.Remedy = "give the kubeconfig input, with its certificates embedded; or, as the container has none of the runner's logins, " + container.UseHost()
		return cause
	}
	if to.NoLogin != nil {
		return report.CauseOf(to.NoLogin, report.NoAccess)
	}
	if address := loopback(to.Server); address != "" {
		// With the host's network, it is the right loopback.
		connection, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", address)
		if err != nil {
			return report.Errorf(report.NoAccess, "the cluster is at %s, as with kind or a tunnel, but the container has a loopback of its own", address).Try("%s", container.UseHost())
		}
		_ = connection.Close()
	}
	return nil
}

// loopback returns the address of a server that is on this machine, or "".
func loopback(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	if ip := net.ParseIP(u.Hostname()); u.Hostname() != "localhost" && !ip.IsLoopback() && !ip.IsUnspecified() {
		return ""
	}
	if u.Port() == "" {
		return net.JoinHostPort(u.Hostname(), u.Scheme)
	}
	return u.Host
}
